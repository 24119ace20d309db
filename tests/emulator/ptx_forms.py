"""Forms of PTX's scalar instructions, each with what the PTX ISA says that it gives, and operands to try it on."""

import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

CASES = 256
RECORD = Path(__file__).parent / "data" / "ptx" / "hardware.xz"
FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
_INTEGERS = {16: torch.int16, 32: torch.int32, 64: torch.int64}


class Form(NamedTuple):
    text: str
    """An opcode, or whole statements over `%0` to `%3`."""
    types: str
    """Of the result and of each operand. `n` is a small count."""
    meaning: Callable[..., float] | None = None
    """None where the GPU's record alone says what it gives."""

    @property
    def is_approximate(self):
        return "approx" in self.text or "full" in self.text


def width(kind):
    return 32 if kind == "n" else int(kind.lstrip("bfsu"))


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def value_of(bits, kind):
    if kind in FLOATS:
        return torch.tensor(signed(bits, width(kind)), dtype=_INTEGERS[width(kind)]).view(FLOATS[kind]).item()
    return signed(bits, width(kind)) if kind[0] == "s" else bits % (1 << width(kind))


def bits_of(value, kind):
    if kind in FLOATS:
        value = torch.tensor(value, dtype=torch.float64).to(FLOATS[kind]).view(_INTEGERS[width(kind)]).item()
    return int(value) % (1 << width(kind))


def _draw(source, kind):
    if kind == "n":
        return source.randrange(70)
    if kind in FLOATS:
        edges = [
            0.0,
            -0.0,
            0.5,
            1.5,
            2.5,
            -1,
            448,
            465,
            65520,
            2**31,
            -(2**31),
            1e-40,
            6e-8,
            3e38,
            math.inf,
            -math.inf,
            math.nan,
        ]
        usual = source.uniform(-1, 1) * 2 ** source.randint(-12, 12)
        return bits_of(source.choice(edges) if source.random() < 0.25 else usual, kind)
    edges = [0, 1, 2, -1, -2, 1 << width(kind) - 1, (1 << width(kind) - 1) - 1, 255, 256]
    return bits_of(source.choice(edges) if source.random() < 0.3 else source.getrandbits(width(kind)), kind)


def operands_of(form):
    """As bits. They are the same on any machine."""
    source = random.Random(form.text)
    return [[_draw(source, kind) for kind in form.types.split()[1:]] for _ in range(CASES)]


def as_tensor(form):
    return torch.tensor([[signed(bits, 64) for bits in (*case, 0, 0)[:3]] for case in operands_of(form)])


def kernel_source():
    """One kernel, which runs the form that it is told."""
    cases = []
    for index, form in enumerate(FORMS):
        widths = [width(kind) for kind in form.types.split()]
        text = form.text if "%" in form.text else f"{form.text} {', '.join(f'%{at}' for at in range(len(widths)))};"
        result, *operands = ({16: "h", 32: "r", 64: "l"}[bits] for bits in widths)
        given = ", ".join(f'"{letter}"(uint{widths[at + 1]}_t(in[{at}]))' for at, letter in enumerate(operands))
        assembly = f'asm volatile("{{ .reg .pred p; {text} }}" : "={result}"(r) : {given});'
        cases.append(f"case {index}: {{ uint{widths[0]}_t r; {assembly} out[threadIdx.x] = r; break; }}")
    head = "__global__ void run_form(uint64_t* out, const uint64_t* in, int form) {"
    return "\n".join(["#include <cstdint>", head, "in += 3 * threadIdx.x;", "switch (form) {", *cases, "}}", ""])


def _in_torch(function):
    return lambda *values: function(*torch.tensor(values, dtype=torch.float64)).item()


def _clamp(value, least, most):
    return value if value != value else max(least, min(most, value))


def _to_integer(rounding, least, most):
    return lambda a: 0 if a != a else rounding(_clamp(a, least, most))


def _flushed(a):
    return math.copysign(0, a) if abs(value_of(bits_of(a, "f32"), "f32")) < 2**-126 else a


def _toward(a, kind, up):
    nearest = torch.tensor(a, dtype=torch.float64).to(FLOATS[kind])
    is_wrong_side = nearest.item() < a if up else nearest.item() > a
    beyond = torch.tensor(math.inf if up else -math.inf, dtype=nearest.dtype)
    return (nearest.nextafter(beyond) if is_wrong_side else nearest).item()


def _extreme(choose):
    return lambda a, b: b if a != a else a if b != b else choose(a, b, key=lambda x: (x, math.copysign(1, x)))


def _field(a, position, length, bits):
    length = min(length, 64)
    field = a >> position & (1 << length) - 1
    return signed(field, length) if bits < 0 and length else field


def _permute(a, b, selectors):
    picked = ((selectors >> 4 * at & 15, (b << 32 | a) >> 8 * (selectors >> 4 * at & 7) & 255) for at in range(4))
    return sum(
        (byte >> 7) * 255 << 8 * at if selector > 7 else byte << 8 * at for at, (selector, byte) in enumerate(picked)
    )


def _dot(a, b, total):
    return total + sum(signed(a >> shift, 8) * (b >> shift & 255) for shift in range(0, 32, 8))


def _byte(a, dtype):
    most = torch.finfo(dtype).max
    return 0x7F if a != a else torch.tensor(_clamp(a, -most, most)).to(dtype).view(torch.uint8).item()


def _halves(function, kind):
    def half(values, shift):
        result = function(*(value_of(value >> shift, kind) for value in values))
        return (0x7FFF if result != result else bits_of(result, kind)) << shift

    return lambda *values: half(values, 0) | half(values, 16)


def _from_bytes(pair, dtype):
    values = torch.tensor([pair & 255, pair >> 8], dtype=torch.uint8).view(dtype).float().tolist()
    return sum((0x7FFF if value != value else bits_of(value, "f16")) << 16 * at for at, value in enumerate(values))


def _high_product(kind):
    return lambda a, b: a * b >> width(kind)


def _test(comparison):
    return f"setp.{comparison} p, %1, %2; selp.u32 %0, 1, 0, p;"


FORMS = [
    *(Form(f"add.{kind}", f"{kind} " * 3, lambda a, b: a + b) for kind in ("s16", "s32", "u64")),
    Form("sub.sat.s32", "s32 s32 s32", lambda a, b: _clamp(a - b, -(2**31), 2**31 - 1)),
    Form("add.cc.u32 %0, %1, %2; addc.u32 %0, %3, 0;", "u32 u32 u32 u32", lambda a, b, c: c + (a + b >> 32)),
    Form("sub.cc.u64 %0, %1, %2; subc.u64 %0, %3, 0;", "u64 u64 u64 u64", lambda a, b, c: c - (a < b)),
    Form("mul.lo.s64", "s64 s64 s64", lambda a, b: a * b),
    *(Form(f"mul.hi.{kind}", f"{kind} " * 3, _high_product(kind)) for kind in ("u16", "s32", "u32", "s64", "u64")),
    Form("mul.wide.s16", "s32 s16 s16", lambda a, b: a * b),
    Form("mad.wide.u32", "u64 u32 u32 u64", lambda a, b, c: a * b + c),
    Form("mad.lo.s32", "s32 s32 s32 s32", lambda a, b, c: a * b + c),
    Form("mul24.hi.s32", "s32 s32 s32", lambda a, b: signed(a, 24) * signed(b, 24) >> 16),
    Form("div.u32", "u32 u32 u32", lambda a, b: a // b if b else -1),
    Form("rem.s32", "s32 s32 s32", lambda a, b: math.fmod(a, b) if b else -1),
    Form("sad.s32", "s32 s32 s32 s32", lambda a, b, c: c + abs(a - b)),
    Form("abs.s16", "s16 s16", abs),
    *(Form(f"{f.__name__}.{kind}", f"{kind} " * 3, f) for f in (min, max) for kind in ("s16", "u32", "s64")),
    Form("dp4a.s32.u32", "s32 u32 u32 s32", _dot),
    Form("popc.b64", "u32 u64", int.bit_count),
    Form("clz.b32", "u32 u32", lambda a: 32 - a.bit_length()),
    Form("bfind.s32", "u32 s32", lambda a: max(a, ~a).bit_length() - 1),
    Form("brev.b32", "u32 u32", lambda a: int(f"{a:032b}"[::-1], 2)),
    Form("bfe.u32", "u32 u32 n n", lambda a, position, length: _field(a, position, length, 32)),
    Form("bfe.s32", "s32 s32 n n", lambda a, position, length: _field(a, position, length, -32)),
    Form("bfi.b32 %0, %1, %2, %3, 5;", "u32 u32 u32 n", lambda a, b, at: b & ~(31 << at) | (a & 31) << at),
    Form("bmsk.clamp.b32", "u32 n n", lambda position, length: (1 << length) - 1 << position),
    *(Form(f"shl.b{width(kind)}", f"{kind} {kind} n", lambda a, count: a << count) for kind in ("u16", "u32", "u64")),
    *(Form(f"shr.{kind}", f"{kind} {kind} n", lambda a, count: a >> count) for kind in ("s16", "u16", "s32", "u64")),
    Form("shf.l.wrap.b32", "u32 u32 u32 n", lambda a, b, count: (b << 32 | a) << count % 32 >> 32),
    Form("shf.r.clamp.b32", "u32 u32 u32 n", lambda a, b, count: (b << 32 | a) >> min(count, 32)),
    Form("lop3.b32 %0, %1, %2, %3, (0xF0 & 0xCC) ^ 0xAA;", "u32 u32 u32 u32", lambda a, b, c: a & b ^ c),
    Form("prmt.b32", "u32 u32 u32 u32", _permute),
    Form("prmt.b32.f4e", "u32 u32 u32 u32", lambda a, b, c: (b << 32 | a) >> c % 4 * 8),
    Form("mov.b32 %0, {%1, %2};", "u32 u16 u16", lambda a, b: b << 16 | a),
    Form("mov.b64 {_, _, %0, _}, %1;", "u16 u64", lambda a: a >> 32),
    Form(_test("lt.s16"), "u32 s16 s16", lambda a, b: a < b),
    Form(_test("hs.u64"), "u32 u64 u64", lambda a, b: a >= b),
    Form(_test("ne.f32"), "u32 f32 f32", lambda a, b: a < b or a > b),
    Form(_test("geu.f64"), "u32 f64 f64", lambda a, b: not a < b),
    Form(_test("gt.bf16"), "u32 bf16 bf16", lambda a, b: a > b),
    Form("set.le.f16x2.f16x2", "u32 u32 u32", _halves(lambda a, b: a <= b, "f16")),
    *(Form(f"add.rn.{kind}", f"{kind} " * 3, lambda a, b: a + b) for kind in FLOATS),
    *(Form(f"mul.rn.{kind}", f"{kind} " * 3, lambda a, b: a * b) for kind in FLOATS),
    *(Form(f"fma.rn.{kind}", f"{kind} " * 4, lambda a, b, c: a * b + c) for kind in ("f16", "bf16", "f32")),
    *(Form(f"{f.__name__}.{kind}", f"{kind} " * 3, _extreme(f)) for f in (min, max) for kind in ("f16", "f32")),
    Form("sub.rn.bf16x2", "u32 u32 u32", _halves(lambda a, b: a - b, "bf16")),
    Form("fma.rn.relu.f16x2", "u32 u32 u32 u32", _halves(lambda a, b, c: 0 if a * b + c <= 0 else a * b + c, "f16")),
    Form("mul.rp.f32", "f32 f32 f32", lambda a, b: _toward(a * b, "f32", True)),
    Form("mul.ftz.f32", "f32 f32 f32", lambda a, b: _flushed(_flushed(a) * _flushed(b))),
    Form("add.sat.f32", "f32 f32 f32", lambda a, b: min(a + b, 1) if a + b > 0 else 0),
    Form("div.rn.f32", "f32 f32 f32", _in_torch(torch.div)),
    Form("sqrt.rn.f64", "f64 f64", lambda a: math.nan if a < 0 else math.sqrt(a)),
    Form("rcp.rn.f32", "f32 f32", _in_torch(torch.reciprocal)),
    Form("copysign.f32", "f32 f32 f32", lambda a, b: math.copysign(b, a)),
    Form("neg.bf16", "bf16 bf16", lambda a: -a),
    Form("ex2.approx.f32", "f32 f32", _in_torch(torch.exp2)),
    Form("lg2.approx.f32", "f32 f32", _in_torch(torch.log2)),
    Form("rsqrt.approx.f32", "f32 f32", _in_torch(torch.rsqrt)),
    Form("tanh.approx.f32", "f32 f32", math.tanh),
    Form("cvt.s64.s16", "s64 s16", int),
    Form("cvt.u32.s8", "u32 u32", lambda a: signed(a, 8)),
    Form("cvt.u16.u64", "u16 u64", int),
    Form("cvt.sat.u8.s32", "u32 s32", lambda a: _clamp(a, 0, 255)),
    Form(
        "cvt.pack.sat.s8.s32.b32",
        "u32 s32 s32 u32",
        lambda a, b, c: c << 16 | _clamp(a, -128, 127) % 256 << 8 | _clamp(b, -128, 127) % 256,
    ),
    Form("cvt.rzi.u32.f32", "u32 f32", _to_integer(math.trunc, 0, 2**32 - 1)),
    Form("cvt.rni.s32.f32", "s32 f32", _to_integer(round, -(2**31), 2**31 - 1)),
    Form("cvt.rmi.s16.f16", "s16 f16", _to_integer(math.floor, -(2**15), 2**15 - 1)),
    Form("cvt.rpi.f32.f32", "f32 f32", _in_torch(torch.ceil)),
    Form("cvt.rn.f32.u32", "f32 u32", float),
    Form("cvt.rm.f32.s32", "f32 s32", lambda a: _toward(a, "f32", False)),
    Form("cvt.rn.f64.s64", "f64 s64", float),
    *(Form(f"cvt.rn.{kind}.f32", f"{kind} f32", float) for kind in ("f16", "bf16")),
    *(Form(f"cvt.f32.{kind}", f"f32 {kind}", float) for kind in ("f16", "bf16")),
    Form("cvt.rn.f32.f64", "f32 f64", float),
    Form("cvt.rz.f16.f32", "f16 f32", lambda a: _toward(a, "f16", a < 0)),
    Form("cvt.rn.satfinite.f16.f32", "f16 f32", lambda a: _clamp(a, -65504, 65504)),
    Form(
        "cvt.rn.bf16x2.f32",
        "u32 f32 f32",
        lambda *pair: sum(
            (0x7FFF if a != a else bits_of(a, "bf16")) << at for a, at in zip(pair, (16, 0), strict=True)
        ),
    ),
    Form(
        "cvt.rn.satfinite.e4m3x2.f32",
        "u16 f32 f32",
        lambda a, b: _byte(a, torch.float8_e4m3fn) << 8 | _byte(b, torch.float8_e4m3fn),
    ),
    Form(
        "cvt.rn.satfinite.e5m2x2.f32",
        "u16 f32 f32",
        lambda a, b: _byte(a, torch.float8_e5m2) << 8 | _byte(b, torch.float8_e5m2),
    ),
    Form("cvt.rn.f16x2.e4m3x2", "u32 u16", lambda pair: _from_bytes(pair, torch.float8_e4m3fn)),
    Form("cvt.rn.f16x2.e5m2x2", "u32 u16", lambda pair: _from_bytes(pair, torch.float8_e5m2)),
]

_ROUNDINGS = ("rn", "rz", "rm", "rp")
_FURTHER_FORMS = {
    "f32 f32": "abs.ftz.f32 neg.f32 sqrt.rz.f32 rcp.rm.ftz.f32 sqrt.approx.ftz.f32 rcp.approx.ftz.f32 "
    "ex2.approx.ftz.f32 lg2.approx.ftz.f32 rsqrt.approx.ftz.f32 cvt.sat.f32.f32 cvt.ftz.f32.f32 cvt.rni.f32.f32 "
    "cvt.rzi.f32.f32 cvt.rmi.ftz.f32.f32 cvt.rna.tf32.f32 cvt.rn.tf32.f32 cvt.rz.tf32.f32",
    "f32 f32 f32": "min.NaN.f32 max.NaN.f32 max.ftz.f32 sub.ftz.sat.f32 div.full.f32 "
    + " ".join(f"{name}.{mode}.f32" for name in ("add", "mul", "div") for mode in _ROUNDINGS),
    "f32 f32 f32 f32": "fma.rn.ftz.sat.f32 mad.rn.f32 " + " ".join(f"fma.{mode}.f32" for mode in _ROUNDINGS),
    "f64 f64": "abs.f64 rcp.rn.f64 sqrt.rp.f64 rsqrt.approx.f64 cvt.rni.f64.f64 cvt.rmi.f64.f64",
    "f64 f64 f64": "min.f64 max.f64 div.rn.f64 div.rz.f64 add.rm.f64 mul.rp.f64 copysign.f64",
    "f64 f64 f64 f64": "fma.rn.f64 fma.rz.f64",
    "f16 f16": "abs.f16 neg.ftz.f16 ex2.approx.f16 tanh.approx.f16 cvt.rni.f16.f16",
    "f16 f16 f16": "add.sat.f16 sub.ftz.f16 mul.ftz.sat.f16 max.NaN.f16",
    "bf16 bf16 bf16": "sub.bf16 min.bf16 max.NaN.bf16",
    "f16 f32": "cvt.rm.f16.f32 cvt.rp.f16.f32 cvt.rn.relu.f16.f32 cvt.rn.sat.f16.f32",
    "bf16 f32": "cvt.rz.bf16.f32 cvt.rn.relu.bf16.f32 cvt.rn.satfinite.bf16.f32",
    "f16 f64": "cvt.rn.f16.f64",
    "bf16 f64": "cvt.rn.bf16.f64",
    "f16 bf16": "cvt.rn.f16.bf16",
    "bf16 f16": "cvt.rn.bf16.f16",
    "f64 f32": "cvt.f64.f32 cvt.ftz.f64.f32",
    "f32 f64": "cvt.rz.f32.f64 cvt.rp.ftz.f32.f64",
    "f16 s32": "cvt.rn.f16.s32 cvt.rz.f16.s32",
    "bf16 s32": "cvt.rn.bf16.s32",
    "f32 u64": "cvt.rn.f32.u64 cvt.rz.f32.u64",
    "s32 f32": "cvt.rzi.s32.f32 cvt.rmi.s32.f32 cvt.rpi.ftz.s32.f32 cvt.rni.sat.s8.f32 cvt.rzi.u8.f32",
    "s64 f32": "cvt.rzi.s64.f32 cvt.rni.u64.f32",
    "s32 f64": "cvt.rzi.s32.f64 cvt.rni.u32.f64",
    "s64 f64": "cvt.rzi.s64.f64 cvt.rzi.u64.f64",
    "s32 bf16": "cvt.rzi.s32.bf16",
    "u32 f32 f32": "cvt.rn.f16x2.f32 cvt.rz.relu.f16x2.f32 cvt.rn.satfinite.bf16x2.f32",
    "u16 f32 f32": "cvt.rn.satfinite.relu.e4m3x2.f32",
    "u16 u32": "cvt.rn.satfinite.e4m3x2.f16x2 cvt.rn.satfinite.e5m2x2.f16x2",
    "u32 u32": "neg.s32 abs.s32 not.b32 cnot.b32 popc.b32 bfind.shiftamt.u32 cvt.sat.s16.u32 abs.f16x2 neg.bf16x2",
    "u32 u64": "clz.b64 bfind.s64 cvt.sat.s32.s64",
    "u32 u32 u32": "add.sat.s32 div.s32 rem.u32 mul24.lo.u32 add.f16x2 mul.f16x2 max.f16x2 min.bf16x2 mul.bf16x2 "
    "add.s16x2 max.s16x2 min.relu.s32 set.gtu.bf16x2.bf16x2 set.eq.u32.f16x2",
    "u32 u32 n": "szext.wrap.s32 szext.clamp.u32 shr.s32 shr.u32",
    "u32 u32 u32 u32": "mad.hi.s32 mad24.lo.s32 dp4a.u32.u32 dp4a.s32.s32 dp2a.lo.s32.s32 "
    "dp2a.hi.u32.s32 prmt.b32.b4e prmt.b32.rc8 prmt.b32.ecl prmt.b32.ecr prmt.b32.rc16 "
    "shf.l.clamp.b32 shf.r.wrap.b32 slct.u32.s32 fma.rn.f16x2 fma.rn.bf16x2 cvt.pack.sat.u4.s32.b32",
    "u64 u64 u64": "div.s64 div.u64 rem.s64 rem.u64",
}
FORMS += [
    Form(text, types)
    for types, texts in _FURTHER_FORMS.items()
    for text in texts.split()
    if text not in {form.text for form in FORMS}
]
