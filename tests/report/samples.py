"""Made-up runs with every part of a result filled in."""

import random

from kprobe.model.case import Case
from kprobe.model.finding import Finding
from kprobe.model.options import Options
from kprobe.model.result import Coverage, Environment, ErrorMap, Failure, FamilyCount, Provenance, Result, Run
from kprobe.model.timing import Activity, Conditions, Profile, Range, Roofline, Side, Timing
from kprobe.timing.statistics import estimate, ratio

HOSTILE = (
    "</script></style></pre><script>window.injected=1</script><img src=x onerror='window.injected=1'>\" `` | [a](b) @c"
    "\x1b[2J\x00\u202e ]]> ##[error]x\n::error::forged\r# heading"
)
SOURCE = '''import torch

CUDA = """
// One block to a row.
__global__ void row_max(const float* x, float* out, int n) {
    __shared__ float best;
    if (threadIdx.x % 32 == 0) best = x[blockIdx.x * n];
    out[blockIdx.x] = best;
}
"""
'''
FAMILIES = (
    FamilyCount("values/normal", "valid", passed=30),
    FamilyCount("values/ties", "valid", passed=8, skipped=1),
    FamilyCount("mask/all_masked", "valid", passed=4),
    FamilyCount("size/odd", "stretch", passed=6, refused=2),
)


def make_run(*results, device="cuda", started="2026-03-01T10:00:00Z", gpu="Test GPU", comparison=None, **options):
    environment = Environment(
        device=device,
        device_reason="it was asked for",
        kprobe="0.1.0",
        python="3.12.1",
        torch="2.8.0",
        compiler="g++ 12",
        gpu=gpu if device == "cuda" else None,
    )
    return Run(
        started=started, environment=environment, options=Options(**options), results=results, comparison=comparison
    )


def make_timing(seed=0, **medians):
    noise = random.Random(seed)
    return timing_of(**{name: tuple(time * noise.gauss(1, 0.005) for _ in range(20)) for name, time in medians.items()})


def timing_of(**rounds):
    sides = {name: Side(each, estimate(each), estimate([time + 9 for time in each])) for name, each in rounds.items()}
    speedups = {name: ratio(each, rounds["candidate"]) for name, each in rounds.items() if name != "candidate"}
    return Timing(sides, speedups, Conditions(cold_cache=True, tf32=False, sm_clock_mhz=1980))


def passing(name="candidates/fast.py", time=600.0, **fields):
    launch = {
        "stream": 7,
        "grid": (4096, 1, 1),
        "block": (256, 1, 1),
        "registers": 32,
        "shared_bytes": 0,
        "occupancy": 1,
    }
    own = (
        Activity("fill", "Memset (Device)", 10, time * 0.1, stream=7),
        Activity("kernel", "expand(float const*, float*)", 20 + time * 0.1, time * 0.9, custom=True, **launch),
        Activity("sync", "cudaStreamSynchronize", 30, time),
    )
    stock = "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<float> >(int, float*)"
    eager = tuple(Activity("kernel", stock, 110 * index, 100, **launch) for index in range(5))
    profile = Profile(
        (Range("Model", "eager", eager), Range("ModelNew", "candidate", own)),
        Roofline(150_000_000, 200_000_000, 3e12, 5e13),
        custom_share=0.9,
        limit="Its stores are not coalesced.",
    )
    defaults = {
        "verdict": "pass",
        "summary": "Right on 42 valid cases.",
        "reference": "references/fast.py",
        "reference_hash": "reference",
        "device": "cuda",
        "coverage": Coverage(
            FAMILIES, declared_sizes={"rows": 64}, ran_declared_sizes=True, not_checked=("gradients",)
        ),
        "provenance": Provenance(kernels=("expand",), replaced=("exp", "mul")),
        "timing": make_timing(candidate=time, eager=500),
        "profile": profile,
        "sources": {name: SOURCE},
    }
    return Result(candidate=name, **defaults | fields)


def racing(name="candidates/racy.py", **fields):
    finding = Finding("KP402", "error", name, 7, 32, "threads 0 and 32 both write `best`", help="add a barrier")
    cells = tuple(tuple(1.0 if row == 5 else 0.01 * (column == 15) for column in range(16)) for row in range(8))
    defaults = {
        "verdict": "wrong",
        "summary": "Two threads race.",
        "reference_hash": "reference",
        "findings": (finding,),
        "coverage": Coverage((*FAMILIES, FamilyCount("mask/random", "valid", passed=2, failed=1))),
        "failure": Failure(
            Case("mask/random", "valid", 3, {"rows": 33}),
            "rows=33, a random mask",
            "kprobe replay reports/cases/racy-1.json",
            ErrorMap("output", (2, 33, 64), cells),
        ),
        "sources": {name: SOURCE},
    }
    return Result(candidate=name, **defaults | fields)


def hostile():
    """A result with markup, escape sequences and runner commands in every text that a candidate can reach."""
    activity = Activity("kernel", HOSTILE, 0, 5, custom=True, counters={HOSTILE: 1})
    return passing(
        HOSTILE,
        verdict="wrong",
        summary=HOSTILE,
        findings=(Finding("KP801", "error", HOSTILE, 1, 3, HOSTILE, help=HOSTILE, notes=(HOSTILE,)),),
        failure=Failure(
            Case(HOSTILE, "valid", 0, {HOSTILE: 1}), HOSTILE + "!", HOSTILE + "?", ErrorMap(HOSTILE, (), ((1,),))
        ),
        provenance=Provenance(kernels=(HOSTILE,)),
        profile=Profile((Range(HOSTILE, "candidate", (activity,)),), limit=HOSTILE),
        sources={HOSTILE: HOSTILE},
        output=HOSTILE,
        libraries={HOSTILE: HOSTILE},
    )
