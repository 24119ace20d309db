"""`tl.inline_asm_elementwise`, run by the PTX engine: one thread takes one pack of elements."""

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kprobe.worker.emulated.raw_kernels import build_with
from kprobe.worker.extensions import BuildError
from kprobe.worker.triton_cpu.ir import Operation, Type, unescape
from kprobe.worker.triton_cpu.numbers import Array, from_stored, stored_dtype, to_stored

_REGISTER_BITS = {"b": 1, "c": 8, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_SLOT_BYTES, _WARP = 8, 32
# Which thread holds which element is the compiler's choice, and memory would escape the interpreter's checks.
_NOT_ELEMENTWISE = re.compile(
    r"\b(?:ld|st|atom|red|cp|shfl|vote|match|redux|bar|barrier|mbarrier|\w*mma|\w+matrix|tcgen05|elect|activemask)\b"
    r"|%(?:n?tid|n?ctaid|laneid|warpid|smid|clock|globaltimer)"
)
_KERNEL = """.version 8.7
.target sm_90
.address_size 64
.visible .entry run(.param .u64 records) {{
.reg .b32 %kp_block, %kp_thread; .reg .b64 %kp_record, %kp_start; .reg .b16 %kp_flag;
{declarations}
ld.param.u64 %kp_start, [records]; mov.u32 %kp_block, %ctaid.x; mov.u32 %kp_thread, %tid.x;
mad.lo.u32 %kp_thread, %kp_block, 32, %kp_thread; mad.wide.u32 %kp_record, %kp_thread, {record_bytes}, %kp_start;
{loads}
{{ {statements} }}
{stores}
ret;
}}
"""


def prepare(operation: Operation) -> Callable[..., list[Array]]:
    statements = unescape(operation.attribute(r'^ "((?:[^"\\]|\\.)*)"'))
    constraints = [each for each in operation.attribute(r'constraints = "([^"]*)"').split(",") if "~" not in each]
    pack = int(operation.attribute(r"packed_element = (\d+)"))
    kinds = [value.type for value in (*operation.results, *operation.operands)]
    if found := _NOT_ELEMENTWISE.search(statements):
        raise operation.unsupported(f"inline assembly with `{found[0]}`")
    letters = [each.strip("=&+ ") for each in constraints]
    if sum(_registers(kind, pack) for kind in kinds) != len(letters) or not _REGISTER_BITS.keys() >= set(letters):
        raise operation.unsupported(f"inline assembly with the constraints `{','.join(constraints)}`")
    results = len(operation.results)
    outputs = sum(_registers(value.type, pack) for value in operation.results)
    try:
        function = _engine().kprobe_load(_kernel_text(statements, letters, outputs).encode())
    except BuildError as error:
        raise operation.unsupported("inline assembly, which needs nvcc,") from error

    def run(*operands: Array) -> list[Array]:
        shape = np.broadcast_shapes((1, *(kinds[0].shape or (1,))), *(operand.shape for operand in operands))
        per_program = -(-int(np.prod(shape[1:])) // pack)
        threads = shape[0] * per_program
        records = np.zeros((threads + -threads % _WARP, len(letters), _SLOT_BYTES), np.uint8)
        slots, first = [], 0
        for kind in kinds:
            count = _registers(kind, pack)
            slots.append(records[:threads, first : first + count, : pack * _bytes(kind) // count])
            first += count
        for operand, slot, kind in zip(operands, slots[results:], kinds[results:], strict=True):
            elements = to_stored(np.broadcast_to(operand, shape).reshape(shape[0], -1), kind.element)
            padded = np.pad(elements, ((0, 0), (0, per_program * pack - elements.shape[1])))
            slot[...] = padded.view(np.uint8).reshape(slot.shape)
        if function:  # else the engine has reported what it lacks
            _engine().kprobe_run(function, records.ctypes.data, len(records) // _WARP, records.nbytes)
        return [_elements(slot, value.type, shape) for slot, value in zip(slots, operation.results, strict=False)]

    return run


def _elements(slot: Array, kind: Type, shape: tuple[int, ...]) -> Array:
    stored = np.ascontiguousarray(slot).view(stored_dtype(kind.element)).reshape(shape[0], -1)
    return from_stored(stored[:, : int(np.prod(shape[1:]))].reshape(shape), kind.element)


def _bytes(kind: Type) -> int:
    return stored_dtype(kind.element).itemsize


def _registers(kind: Type, pack: int) -> int:
    """Narrow elements share a register of 32 bits."""
    return pack // min(pack, max(1, 4 // _bytes(kind)))


def _kernel_text(statements: str, letters: list[str], outputs: int) -> str:
    declarations, loads, stores = [], [], []
    for number, letter in enumerate(letters):
        bits, register, slot = _REGISTER_BITS[letter], f"%kp_operand{number}", f"[%kp_record+{number * _SLOT_BYTES}]"
        declarations.append(f".reg .{'pred' if bits == 1 else f'b{max(16, bits)}'} {register};")
        if number >= outputs:
            loading = f"ld.global.u8 %kp_flag, {slot}; setp.ne.u16 {register}, %kp_flag, 0;"
            loads.append(loading if bits == 1 else f"ld.global.b{bits} {register}, {slot};")
        else:
            storing = f"selp.u16 %kp_flag, 1, 0, {register}; st.global.u8 {slot}, %kp_flag;"
            stores.append(storing if bits == 1 else f"st.global.b{bits} {slot}, {register};")
    return _KERNEL.format(
        declarations=" ".join(declarations),
        record_bytes=len(letters) * _SLOT_BYTES,
        loads=" ".join(loads),
        statements=re.sub(r"\$(?:(\d+)|\{(\d+)\})", r"%kp_operand\1\2", statements) + "\n",
        stores=" ".join(stores),
    )


@cache
def _engine() -> Any:
    library = build_with("own_ptx.cu")
    library.kprobe_load.restype = ctypes.c_void_p
    library.kprobe_run.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_size_t)
    return library
