"""pass@k and fast_p, each a mean over problems."""

import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any

from kprobe.kernelbench.record import KernelExecResult

Problems = Mapping[int, Collection[KernelExecResult]]
"""Each problem's samples."""

_KS = (1, 2, 4, 5, 8, 10, 16, 32, 50, 64, 100)
_THRESHOLDS = (0.5, 0.8, 1.0, 1.5, 2.0)


def pass_at_k(problems: Problems) -> dict[str, Any]:
    """As KernelBench's `pass_at_k_results.json`, for each usual k that every problem has enough samples for."""
    fewest = min(map(len, problems.values()))
    ks = sorted({k for k in (*_KS, fewest) if k <= fewest})
    rows: dict[str, dict[str, float]] = {}
    for problem, samples in problems.items():
        total, correct = len(samples), sum(sample.correctness for sample in samples)
        chances = {f"pass@{k}": 1 - math.comb(total - correct, k) / math.comb(total, k) for k in ks}
        rows[str(problem)] = {"total_samples": total, "correct_samples": correct, **chances}
    return {
        "averages": {f"avg_pass@{k}": fmean(row[f"pass@{k}"] for row in rows.values()) for k in ks},
        "metadata": {
            "total_problems": len(rows),
            "problems_with_samples": len(rows),
            "total_evaluated_samples": sum(row["total_samples"] for row in rows.values()),
            "total_correct_samples": sum(row["correct_samples"] for row in rows.values()),
            **{f"pass@{k}_count": len(rows) for k in ks},
        },
        "problems": rows,
    }


def fast_p(problems: Problems, *, timed: bool) -> dict[float, float]:
    """The share of samples that are correct and over p times as fast as eager PyTorch. Untimed, only p = 0 is known."""

    def counts(sample: KernelExecResult, p: float) -> bool:
        return sample.correctness and (p == 0 or sample.ref_runtime > p * sample.runtime > 0)

    return {
        p: fmean(fmean(counts(sample, p) for sample in samples) for samples in problems.values())
        for p in (0.0, *(_THRESHOLDS if timed else ()))
    }
