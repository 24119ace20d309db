"""Choose the final candidate and the problem's reference among all the code in a conversation."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kprobe.source.extract.arguments import arguments
from kprobe.source.extract.excerpt import Excerpt
from kprobe.source.extract.extracted import Extracted, Obstacle
from kprobe.source.extract.fences import code_blocks
from kprobe.source.extract.indentation import parse, restore

PROMPT_ROLES = ("user", "human", "system", "developer", "prompt", "instruction", "problem", "task", "question")
_MODEL_ROLES = ("assistant", "model", "response", "reply", "answer", "reasoning", "think", "thinking", "ai")
# `user`, `## Prompt`, `**Assistant:** ...`, `<|im_start|>assistant`, `<think>`, `assistant```python`
_ROLE = re.compile(
    rf"^(?:<\|\w+\|>|<\|?|#{{1,4}} |\*\*|\[)?({'|'.join(PROMPT_ROLES + _MODEL_ROLES)})(?:\|?>|\]|\*\*|:|```| *$)",
    re.I | re.M,
)
_CANDIDATE = re.compile(r"^\s?[ \t]*(?:class[ \xa0]+ModelNew\b|ModelNew *=)", re.M)
_REFERENCE = re.compile(r"^[ \t]*class[ \xa0]+Model\b", re.M)
_STARTS_AS_CODE = re.compile(r"(?:[ \t]*(?:#.*)?\n)*(?:import \w|from [\w.]+ import |class \w+[(:]|r?\"{3}|r?'{3})")
_PYTHON = ("", "python", "python3", "py", "triton")


class Message(NamedTuple):
    text: Excerpt
    by_model: bool | None = None
    """None where only the text itself can tell."""
    argument: str | None = None
    """The name of the tool's argument that it is."""


class _Code(NamedTuple):
    text: Excerpt
    by_model: bool | None
    what: str
    is_argument: bool = False
    is_python: bool = True
    complete: bool = True

    @property
    def is_candidate(self) -> bool:
        return bool(_CANDIDATE.search(self.text.text))

    @property
    def is_reference(self) -> bool:
        text = self.text.text
        return bool(_REFERENCE.search(text)) and "get_inputs" in text and not self.is_candidate


def holds_candidate(messages: Sequence[Message]) -> bool:
    return any((code.is_candidate or code.is_argument) and code.by_model is not False for code in _all_code(messages))


def read_conversation(name: str, messages: Sequence[Message], start: Excerpt) -> Extracted:
    """`start` is where a conversation without code is reported."""
    found = list(_all_code(messages))
    chosen = _final(found)
    if chosen is None:
        nothing = Obstacle("no_candidate", *start.position(), "the model sent no code: no tool call, no code block")
        return Extracted(name, start.slice(0, 0), obstacle=nothing)
    code, notes, obstacle = _mended(found[chosen], "candidate")
    if passed_over := [later for later in found[chosen + 1 :] if later.is_candidate and later.by_model is not False]:
        notes.append(f"The later `ModelNew` at line {passed_over[-1].text.position()[0]} was never sent to a tool.")
    reference = None
    # The reference is trusted, so it never comes from what the model is known to have written.
    if references := [other for other in found[:chosen] if other.is_reference and not other.by_model]:
        text, more, doubt = _mended(references[-1], "reference")
        reference = None if doubt else text.text
        notes += [f"The reference is left out: at line {doubt.line}, {doubt.message}."] if doubt else more
    return Extracted(name, code, reference, tuple(notes), obstacle)


def _final(found: list[_Code]) -> int | None:
    # A prompt may show an example's reference, the example's solution, and then the problem.
    references = [index for index, code in enumerate(found) if code.is_reference and not code.by_model]
    first = references[-1] if len(references) > 1 else 0
    own = [
        (index, code) for index, code in enumerate(found) if code.by_model or (code.by_model is None and index >= first)
    ]
    for wanted in (
        [index for index, code in own if code.is_argument],
        [index for index, code in own if code.is_candidate],
        [index for index, code in own if code.is_python and not code.is_reference],
    ):
        if wanted:
            return wanted[-1]
    return None


def _mended(code: _Code, role: str) -> tuple[Excerpt, list[str], Obstacle | None]:
    notes = [f"The {role} is {code.what} at line {code.text.position()[0]}."]
    if not code.complete:
        notes.append("It is never closed, so the text may have been cut off.")
    text = code.text
    if "\xa0" in text.text and not parse(text.text):
        text = text.realigned(text.text.replace("\xa0", " ").split("\n"))
        notes.append("Its no-break spaces were made plain ones.")
    if (restored := restore(text.text)) is None:
        return text, notes, None
    text = text.realigned(restored.lines)
    if restored.doubt is None:
        return text, [*notes, "Its indentation was flattened; only one reading makes sense, and it was restored."], None
    line, message = restored.doubt
    column = len(restored.lines[line - 1]) - len(restored.lines[line - 1].lstrip()) + 1
    return (
        text,
        notes,
        Obstacle("ambiguous", *text.position(line, column), f"the indentation was flattened, and {message}"),
    )


def _all_code(messages: Sequence[Message]) -> Iterator[_Code]:
    for message in messages:
        text = message.text.text
        if message.argument:
            yield _Code(message.text, message.by_model, f"the last `{message.argument}` argument", is_argument=True)
        elif _is_bare_code(text):
            yield _Code(message.text, message.by_model, "the whole text")
        else:
            yield from _code_in_prose(message)


def _is_bare_code(text: str) -> bool:
    before, fence, after = text.partition("```")
    # A stray fence after the candidate is a fault in it, and no sign of prose.
    if _STARTS_AS_CODE.match(text) and (not fence or (_CANDIDATE.search(before) and not _CANDIDATE.search(after))):
        return True
    tree = parse(text) if "class " in text else None
    return bool(tree and any(isinstance(node, ast.ClassDef) for node in tree.body))


def _code_in_prose(message: Message) -> list[_Code]:
    blocks = list(code_blocks(message.text))
    starts = [block.start for block in blocks]

    def is_in_code(offset: int) -> bool:
        index = bisect_right(starts, offset) - 1
        return index >= 0 and blocks[index].closed and offset < blocks[index].start + len(blocks[index].code.text)

    roles = [role for role in _ROLE.finditer(message.text.text) if not is_in_code(role.start())]
    role_starts = [role.start() for role in roles]
    # A reply on its own may well have a heading `Problem`: roles count only where the model's turn is marked too.
    has_turns = any(role[1].lower() in _MODEL_ROLES for role in roles)

    def by_model(offset: int) -> bool | None:
        index = bisect_right(role_starts, offset) - 1
        if message.by_model is not None or index < 0 or not has_turns:
            return message.by_model
        return roles[index][1].lower() in _MODEL_ROLES

    found = {
        block.start: _Code(
            block.code, by_model(block.start), "the code block", False, block.language in _PYTHON, block.closed
        )
        for block in blocks
        if block.code.text.strip()
    }
    for name, code, start, complete in arguments(message.text):
        # `content` may be a file that is written, or a message in a log that is not quite JSON.
        inner = [block for block in code_blocks(code) if name != "kernel_code" and _CANDIDATE.search(block.code.text)]
        if inner:
            found[start] = _Code(inner[-1].code, by_model(start), "the code block", complete=inner[-1].closed)
        else:
            found[start] = _Code(code, by_model(start), f"the last `{name}` argument", True, complete=complete)
    return [found[start] for start in sorted(found)]
