"""Measure what this GPU can do at best."""

from collections.abc import Callable

import torch

from kprobe.wire.messages import Peaks
from kprobe.wire.operators import allow_tf32

_BUFFER_BYTES = 512 << 20
_MATRIX_SIDE = 4096
_REPEATS = 5


def measure_peaks() -> Peaks:
    source = torch.rand(_BUFFER_BYTES // 4, device="cuda")
    target = torch.empty_like(source)
    copying = 2 * _BUFFER_BYTES / _best_seconds(lambda: target.copy_(source))
    filling = _BUFFER_BYTES / _best_seconds(lambda: target.fill_(1.5))
    matrix = source[: _MATRIX_SIDE**2].view(_MATRIX_SIDE, _MATRIX_SIDE)
    flops = {"half": _product_rate(matrix.half())}
    was_allowed = torch.backends.cuda.matmul.allow_tf32
    for precision in ("tf32", "float32"):
        allow_tf32(precision == "tf32")
        flops[precision] = _product_rate(matrix)
    allow_tf32(was_allowed)
    return Peaks(max(copying, filling), flops)


def _product_rate(matrix: torch.Tensor) -> float:
    return 2 * _MATRIX_SIDE**3 / _best_seconds(lambda: matrix @ matrix)


def _best_seconds(work: Callable[[], object]) -> float:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(_REPEATS + 1)]
    for mark in marks:
        work()
        mark.record()
    torch.cuda.synchronize()
    return float(min(marks[index].elapsed_time(marks[index + 1]) for index in range(_REPEATS)) / 1e3)
