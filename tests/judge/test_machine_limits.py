"""What the machine lacks is never held against a candidate."""

import pytest

from kprobe.build import flags
from kprobe.judge.evidence import from_fault, from_raised
from kprobe.model import runtime_rules as rules
from kprobe.model.fault import Fault
from kprobe.wire.messages import Raised


def missing(module):
    return Raised("ModuleNotFoundError", f"No module named '{module}'", missing_module=module)


@pytest.mark.parametrize(
    ("raised", "rule", "words"),
    [
        (missing("cupy"), rules.MISSING_PACKAGE, "install cupy-cuda"),
        (missing("cuda.bindings"), rules.MISSING_PACKAGE, "install cuda-python"),
        (missing("tilelang"), rules.MISSING_PACKAGE, "install tilelang"),
        (missing("triton.made_up"), rules.RAISED, "made_up"),
        (
            Raised("CompilationError", "at 2:4:\nBlocks have been removed", package="triton"),
            rules.MISSING_PACKAGE,
            "older",
        ),
        (missing("fla"), rules.MISSING_PACKAGE, "flash-linear-attention"),
        (Raised("ValueError", "mutable default", importing="helion"), rules.MISSING_PACKAGE, "another version"),
        (Raised("ValueError", "mutable default", importing="my_helpers"), rules.RAISED, "mutable"),
        (missing("my_helpers"), rules.RAISED, "my_helpers"),
        (Raised("OSError", "libnvrtc.so.12: cannot open shared object file"), rules.MISSING_PACKAGE, "libnvrtc.so.12"),
        (Raised("NvvmSupportError", "libNVVM cannot be found", package="numba"), rules.MISSING_PACKAGE, "numba-cuda"),
        (Raised("ImportError", "Numba needs NumPy 2.2 or less", package="numba"), rules.MISSING_PACKAGE, "numba"),
        (Raised("CompileException", 'identifier "y" is undefined', package="cupy"), rules.RAISED, "undefined"),
        (Raised("RuntimeError", "CUDA error: no kernel image is available"), rules.OTHER_ARCHITECTURE, "kernel image"),
        (Raised("AssertionError", "needs sm_100a", deliberate=True), rules.OTHER_ARCHITECTURE, "sm_100a"),
        (Raised("OutOfResources", "out of resource: shared memory, Required: 196608"), rules.OTHER_ARCHITECTURE, "GPU"),
        (Raised("OutOfResources", "out of resource: shared memory, Required: 524288"), rules.RAISED, "524288"),
    ],
)
def test_on_a_gpu(raised, rule, words):
    evidence = from_raised(raised, rules.RAISED, "the call", "cuda")
    assert (evidence.rule, evidence.may_pass) == (rule, False) and words in evidence.message


def test_a_package_that_needs_a_gpu_is_beyond_the_emulator():
    raised = Raised("CUDARuntimeError", "cudaErrorNoDevice", package="cupy")
    assert from_raised(raised, rules.RAISED, "the call", "cpu").rule is rules.UNSUPPORTED


def test_a_launch_without_code_for_this_gpu():
    fault = Fault("invalid_launch", "a launch fails: no kernel image is available for execution on the device")
    assert from_fault(fault).rule is rules.OTHER_ARCHITECTURE


@pytest.mark.parametrize(
    ("given", "runs_on"),
    [
        ("-O3", "8.0 8.6 9.0 10.0"),
        ("-arch=sm_80", "8.0 8.6 9.0 10.0"),
        ("-gencode arch=compute_80,code=sm_80", "8.0 8.6"),
        ("-gencode=arch=compute_86,code=compute_86", "8.6 9.0 10.0"),
        ("-gencode=arch=compute_90a,code=sm_90a", "9.0"),
        ("-gencode=arch=compute_100a,code=sm_100a -gencode=arch=compute_80,code=sm_80", "8.0 8.6 10.0"),
        ("-arch=sm_120", ""),
    ],
)
def test_which_gpus_the_flags_serve(given, runs_on):
    parsed = flags.parse([given], nvcc=True)
    assert [arch for arch in ("8.0", "8.6", "9.0", "10.0") if flags.runs_on(parsed, arch)] == runs_on.split()
