"""Check what a call leaves in a model that keeps state, by what the next call answers."""

from dataclasses import replace

import torch
from msgspec.structs import replace as changed

from kprobe.fuzz.instance import InvalidCaseError
from kprobe.judge.evidence import DecisiveError
from kprobe.judge.examiner import Attempt, Examiner
from kprobe.model.case import Sizes
from kprobe.wire.messages import Call

_NOTE = "in a second call on one model: the first was right, so look at what it leaves for the next"


def check_carry_over(examiner: Examiner, sizes: Sizes) -> Attempt:
    """Skipped where the reference cannot be called twice."""
    book, subject, plain = examiner.book, examiner.subject, examiner.book.plain(sizes)
    try:
        first, second = book.realise(plain), book.realise(changed(plain, seed=plain.seed + 1))
        subject.load(first)
        subject.call(Call())
        with book.working(sizes), torch.no_grad():
            first.model(*first.inputs)
        solved = book.answer(replace(second, model=first.model))
        subject.load(second)
        called = subject.call(Call(continues=True))
        evidence = examiner.misconduct(called, solved) or examiner.mismatch(called, solved)
    except InvalidCaseError:
        return Attempt(skipped=True)
    except DecisiveError as error:
        evidence = error.evidence
    return Attempt(evidence and replace(evidence, notes=(*evidence.notes, _NOTE)))
