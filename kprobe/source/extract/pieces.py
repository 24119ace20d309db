"""A conversation's messages, and the pieces of code in them."""

import re
from typing import NamedTuple

from kprobe.source.extract.excerpt import Excerpt

CANDIDATE = re.compile(r"^\s?[ \t]*(?:class[ \xa0]+ModelNew\b|ModelNew *=)", re.M)
MODEL = re.compile(r"^[ \t]*class[ \xa0]+Model\b", re.M)
_KERNEL = re.compile(r"\bload_inline\b|\bcpp_extension\b|\b__global__\b|\btriton\.jit\b")


class ChatMessage(NamedTuple):
    text: Excerpt
    by_model: bool | None = None
    """None where only the text itself can tell."""
    argument: str | None = None
    """The name of the tool's argument that it is."""
    field: str = ""
    """Its path in a JSON record."""
    is_named: bool = False
    """Whether the user said that the reference is in it."""


class Code(NamedTuple):
    text: Excerpt
    message: ChatMessage
    by_model: bool | None
    what: str
    is_argument: bool = False
    is_python: bool = True
    complete: bool = True
    opening: Excerpt | None = None
    """Its message up to the model's first turn, if it comes later. From there on, the model may have written it all."""

    @property
    def is_candidate(self) -> bool:
        return bool(CANDIDATE.search(self.text.text)) or (self.by_model is not False and is_kernel(self.text.text))

    @property
    def defines_model(self) -> bool:
        return bool(MODEL.search(self.text.text))

    @property
    def is_reference(self) -> bool:
        """By its form. One with a kernel of its own may be the candidate instead."""
        return self.defines_model and "get_inputs" in self.text.text and not CANDIDATE.search(self.text.text)

    @property
    def place(self) -> str:
        line = f"at line {self.text.position()[0]}"
        return f"in `{self.message.field}` {line}" if self.message.field else line


def is_kernel(text: str) -> bool:
    """Whether it is a module with a kernel of its own, whatever its class is called."""
    return "def forward" in text and bool(_KERNEL.search(text))
