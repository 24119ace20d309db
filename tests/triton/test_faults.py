import linecache

import pytest
import torch

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402

from kprobe.worker.raised import describe_error  # noqa: E402


def only_fault(launches):
    (fault,) = launches.take_faults()
    return fault.kind, fault.message, linecache.getline(*fault.python_line or ("", 0)).strip()


@triton.jit
def fetch(pointer):
    return tl.load(pointer)


@triton.jit
def shifted_copy(x, out, source, target):
    i = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(out + target + i, fetch(x + source + i))


@pytest.mark.parametrize(
    ("source", "target", "message", "line"),
    [
        (2, 0, "program 1 reads element 16 of `x`, whose storage has 16", "return tl.load(pointer)"),
        (-2, 0, "program 0 reads element -2 of `x`", "return tl.load(pointer)"),
        (0, 2**40, "program 0 writes element 1,099,511,627,776 of `out`", "tl.store(out + target"),
    ],
)
def test_out_of_bounds(launches, source, target, message, line):
    shifted_copy[(2,)](torch.ones(16), torch.ones(16), source, target)
    kind, said, where = only_fault(launches)
    assert kind == "out_of_bounds" and said.startswith(message) and where.startswith(line)


def test_a_view_may_reach_its_whole_storage(launches):
    x, out = torch.arange(32.0), torch.empty(16)
    shifted_copy[(2,)](x[20:], out, -4, 0)
    assert torch.equal(out, x[16:])


@triton.jit
def widened(x):
    tl.store((x + 1).to(tl.pointer_type(tl.int32)), 0)


def test_misaligned(launches):
    widened[(1,)](torch.zeros(8, dtype=torch.int8))
    assert only_fault(launches)[0] == "misaligned"


@triton.jit
def last_one_wins(x, out, BLOCK: tl.constexpr):
    values = tl.load(x + tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))
    tl.store(out + 1, 0.0)
    tl.store(out + 1, tl.sum(values))


@pytest.mark.parametrize("block", [4, 1 << 17], ids=["in one batch", "in separate batches"])
def test_stores_race_only_where_they_end_up_different(launches, block):
    last_one_wins[1, 2](torch.ones(2 * block), torch.empty(2), block)
    assert launches.take_faults() == []
    last_one_wins[1, 2](torch.arange(2.0 * block), torch.empty(2), block)
    kind, message, line = only_fault(launches)
    assert kind == "race" and line.startswith("tl.store(out + 1")
    assert message.startswith("programs (0, 0) and (0, 1) store different values to element 1 of `out`")


@triton.jit
def clear_then_add(total):
    if tl.program_id(0) == 0:
        tl.store(total, 0.0)
    tl.atomic_add(total, 1.0)


def test_clearing_a_sum_races_with_adding_to_it(launches):
    clear_then_add[(4,)](torch.empty(1))
    assert only_fault(launches)[::2] == ("race", "tl.atomic_add(total, 1.0)")


@triton.jit
def positive(x):
    tl.device_assert(tl.load(x) > 0, "x must be positive")


def test_assertions_count_only_in_debug_mode(launches):
    positive[(1,)](torch.zeros(1))
    assert launches.take_faults() == []
    positive[(1,)](torch.zeros(1), debug=True)
    assert only_fault(launches)[:2] == ("device_assert", "an assertion fails in a Triton kernel: x must be positive")


@triton.jit
def assembly(x):
    tl.store(
        x, tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=f,f", [tl.load(x)], tl.float32, True, 1)
    )


@triton.jit
def pointer_table(x):
    tl.store(tl.load(x).to(tl.int64).to(tl.pointer_type(tl.float32)), 1.0)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (assembly, "inline assembly with `shfl`"),
        (pointer_table, "passed as an integer"),
    ],
)
def test_what_needs_a_gpu_is_never_the_candidates_fault(launches, kernel, reason):
    kernel[(2,)](torch.zeros(256))
    kind, message, line = only_fault(launches)
    assert kind == "unsupported" and reason in message and line


@triton.jit
def leaves_a_loop(x):
    for i in range(4):
        if i == 2:
            break
        tl.store(x + i, 1.0)


def test_the_compilers_errors_are_raised(launches):
    with pytest.raises(triton.CompilationError, match="Break"):
        leaves_a_loop[(1,)](torch.zeros(4))
    with pytest.raises(triton.CompilationError, match="arange"):
        last_one_wins[(1,)](torch.zeros(4), torch.zeros(4), 3)


def test_the_launchers_errors_are_raised(launches):
    with pytest.raises(RuntimeError, match=r"Triton Error \[CUDA\]: invalid argument"):
        positive[1, 65536](torch.ones(1))
    with pytest.raises(TypeError):
        positive[(1.0,)](torch.ones(1))
    clear_then_add[(0,)](torch.empty(0))


@triton.jit
def loads_a_number(x):
    return tl.load(1)  # here


@triton.jit
def calls_it(x):
    tl.store(x, loads_a_number(x))


def test_an_error_of_the_compiler_has_its_line_in_the_kernel(launches):
    with pytest.raises(triton.CompilationError) as raised:
        calls_it[(1,)](torch.zeros(1))
    assert linecache.getline(*describe_error(raised.value, __file__).line).endswith("# here\n")
