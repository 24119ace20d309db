"""How much the checker follows, far above any real candidate. `text.MAX_BYTES` limits the file itself."""

from kprobe.source.file import Span

MAX_DEPTH = 150
"""Of expressions and statements within each other."""
MAX_TEXT = 4_000_000
"""Characters of one computed string, or of all that macros expand to."""


class LimitError(Exception):
    """The source is past one of the limits. The message completes "this file ..."."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.span = span


TOO_DEEP = f"nests more than {MAX_DEPTH} levels deep"
