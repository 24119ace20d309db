"""Check what a call leaves in a model that keeps state, by what the next call answers."""

from dataclasses import replace

import torch
from msgspec.structs import replace as changed

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.evidence import EvidenceError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.model.case import Sizes
from kprobe.wire.messages import CallRequest

_NOTE = "in a second call on one model: the first was right, so look at what it leaves for the next"


def check_state(examiner: Examiner, sizes: Sizes) -> Attempt:
    """Skipped where the reference cannot be called twice."""
    case_source, runner, plain = examiner.case_source, examiner.runner, examiner.case_source.plain(sizes)
    try:
        first, second = case_source.materialise(plain), case_source.materialise(changed(plain, seed=plain.seed + 1))
        runner.load(first)
        runner.call(CallRequest())
        with case_source.working(sizes), torch.no_grad():
            first.model(*first.inputs)
        solved = case_source.answer(replace(second, model=first.model))
        runner.load(second)
        called = runner.call(CallRequest(continues=True))
        evidence = examiner.misconduct(called, solved) or examiner.mismatch(called, solved)
    except InvalidCaseError:
        return Attempt(skipped=True)
    except EvidenceError as error:
        evidence = error.evidence
    return Attempt(evidence and replace(evidence, notes=(*evidence.notes, _NOTE)))
