"""The checker itself failed on this file.

That is a fault of kprobe, and says nothing about the candidate. The other files and rules are still checked.
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for error in program.failures[:1]:
        message = f"kprobe failed on a part of this file, which was not checked ({type(error).__name__}: {error})"
        yield Violation(program.forward_span, message[:300], "please report it, with the file")
