"""Choose the problem's reference, or say that the text offers two. A model can write any marker of a turn."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from kprobe.source.extract.extracted import Obstacle
from kprobe.source.extract.indentation import parse
from kprobe.source.extract.pieces import CANDIDATE, MODEL, Code, is_kernel

# Fields in which a model thinks, or another one comments.
_COMMENTARY = re.compile(
    r"(?<![a-z])(?:cot|chain.of|thought|rationale|scratch|feedback|critique|judge|review|analysis|explanation|reflect)",
    re.I,
)
_MOST_NAMED = 3


class ChosenReference(NamedTuple):
    code: Code | None = None
    notes: tuple[str, ...] = ()
    dispute: Obstacle | None = None


def distinct(found: Sequence[Code]) -> dict[int, str]:
    """What each reference says, by its index, apart from its comments and layout."""
    has_model_new = any(code.by_model is not False and CANDIDATE.search(code.text.text) for code in found)
    texts = {
        index: code.text.text
        for index, code in enumerate(found)
        if code.is_reference and (has_model_new or not code.is_candidate)
    }
    different = set(texts.values())
    meanings = {text: _meaning(text) if len(different) > 1 else "" for text in different}
    return {index: meanings[text] for index, text in texts.items()}


def choose(found: Sequence[Code], meanings: dict[int, str], candidate: int) -> ChosenReference:
    meanings = {index: meaning for index, meaning in meanings.items() if index != candidate}
    offered = [i for i in meanings if i < candidate and not found[i].by_model and not _is_commentary(found[i])]
    if not offered:
        return ChosenReference()
    # Of several copies, the first is the furthest from what the model wrote.
    chosen = next(index for index in offered if meanings[index] == meanings[offered[-1]])
    examples = _examples(found, chosen, meanings)
    passed_over = []
    for index in (index for index in meanings if meanings[index] != meanings[chosen]):
        other = found[index]
        # What only a marker gives to the model may be the true prompt, if a later marker claims to start one.
        if other.by_model and (index > chosen or other.message.by_model):
            passed_over.append(f"The other `Model` {other.place} is the model's own, and is passed over.")
        elif index in examples:
            passed_over.append(f"The other `Model` {other.place} is the prompt's worked example, and is passed over.")
        else:
            return ChosenReference(dispute=_dispute(*(found[each] for each in sorted((index, chosen)))))
    if min(meanings) == chosen and (unfenced := _unfenced(found[chosen])):
        return ChosenReference(dispute=_dispute(unfenced, found[chosen]))
    return ChosenReference(found[chosen], tuple(passed_over[:_MOST_NAMED]))


def _meaning(text: str) -> str:
    try:
        return ast.dump(tree) if (tree := parse(text)) else " ".join(text.split())
    except (RecursionError, ValueError):
        return text


def _unfenced(code: Code) -> Code | None:
    """A reference outside any code block cannot be cut out, but it shows that a later one is not the only one."""
    if code.opening is None or code.message.is_named or "get_inputs" not in code.opening.text:
        return None
    start = MODEL.search(code.opening.text)
    return code._replace(text=code.opening.slice(start.start(), start.end())) if start else None


def _is_commentary(code: Code) -> bool:
    return not code.message.is_named and bool(_COMMENTARY.search(code.message.field))


def _examples(found: Sequence[Code], chosen: int, meanings: dict[int, str]) -> set[int]:
    """Earlier references with a solution after them, in a prompt in which the model cannot have had a word yet."""
    problem = found[chosen]
    if problem.by_model is not False:
        return set()
    own = [i for i in range(chosen) if _origin(found[i]) == _origin(problem)]
    if not problem.message.is_named and (problem.opening or any(found[i].by_model for i in own)):
        return set()
    solved = max((i for i in own if found[i].is_candidate or is_kernel(found[i].text.text)), default=-1)
    return {i for i in own if i <= solved and i in meanings and found[i].by_model is False}


def _origin(code: Code) -> str:
    """The messages of one list are one prompt."""
    return re.sub(r"(?:^|\.)\d+(?:\..*)?$", "", code.message.field)


def _dispute(first: Code, second: Code) -> Obstacle:
    fields = first.message.field, second.message.field
    has_field = fields[0] != fields[1] or (all(fields) and second.opening and not second.message.is_named)
    options = "--reference-field or --reference" if has_field else "--reference"
    message = f"there are two different references, one {first.place} and one {second.place}: choose with {options}"
    return Obstacle("two_references", *second.text.position(), message)
