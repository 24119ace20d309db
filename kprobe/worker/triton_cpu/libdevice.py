"""CUDA's mathematical library, over NumPy."""

import math
import re
from collections.abc import Callable
from functools import cache, reduce
from statistics import NormalDist

import numpy as np

from kprobe.worker.triton_cpu.numbers import Array, unsigned

_ERF_STEPS, _ERF_END = 256, 5


def _each(function: Callable[..., float], outside: float = math.nan) -> Callable[..., Array]:
    def guarded(*numbers: float) -> float:
        try:
            return function(*numbers)
        except ValueError:
            return outside
        except OverflowError:
            return math.inf

    return np.vectorize(guarded, otypes=[np.float64])


@cache
def _erf_table() -> tuple[Array, Array]:
    nodes = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    return _each(math.erf)(nodes), 2 / math.sqrt(math.pi) * np.exp(-nodes * nodes)


def erf(x: Array) -> Array:
    """NumPy has none, and GELU is everywhere: three terms of the series around the nearest tabulated point."""
    if x.dtype == np.float64:
        return _each(math.erf)(x)
    values, slopes = _erf_table()
    size = np.minimum(np.abs(x), _ERF_END).astype(np.float64)
    steps = np.rint(size * _ERF_STEPS)
    index, node = steps.astype(np.intp), steps / _ERF_STEPS
    step = size - node
    series = step * (1 - step * (node - step * (2 * node * node - 1) / 3))
    result: Array = np.copysign(values.take(index, mode="clip") + slopes.take(index, mode="clip") * series, x)
    return result


def fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    result: Array = np.multiply(x, y, dtype=np.float64) + z
    return result


def to_integer(x: Array, dtype: np.dtype[np.generic]) -> Array:
    """The hardware saturates, and makes NaN zero."""
    limits = np.iinfo(dtype.name)
    highest = min(float(limits.max), float(np.nextafter(float(limits.max + 1), 0)))
    result: Array = np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, highest).astype(dtype)
    return result


def _round(x: Array) -> Array:
    whole = np.trunc(x)
    result: Array = whole + np.where(np.abs(x - whole) >= 0.5, np.sign(x), 0)
    return result


def _quantile(p: float) -> float:
    return {0.0: -math.inf, 1.0: math.inf}.get(p) or NormalDist().inv_cdf(p)


def _bits(function: Callable[[str], int]) -> Callable[[Array], Array]:
    return lambda x: np.vectorize(lambda n: function(f"{n:0{8 * x.itemsize}b}"), otypes=[np.uint64])(unsigned(x))


_SAME_NAME = """
    abs fabs cbrt ceil copysign cos cosh exp exp2 expm1 floor fmod hypot isinf isnan isfinite ldexp log log10 log1p log2
    nextafter rint signbit sin sinh sqrt tan tanh trunc
"""
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}

FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("div", "fdivide"), np.divide),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round),
    **dict.fromkeys(("norm3d", "norm4d"), lambda *sides: reduce(np.hypot, sides)),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / reduce(np.hypot, sides)),
    **dict.fromkeys(("float_as_int", "float_as_uint", "double_as_longlong"), lambda x: x.view(f"i{x.itemsize}")),
    **dict.fromkeys(("int_as_float", "uint_as_float", "longlong_as_double"), lambda x: x.view(f"f{x.itemsize}")),
    **dict.fromkeys(("int2float", "ll2float", "int2double", "ll2double", "double2float"), lambda x: x),
    **dict.fromkeys(("uint2float", "ull2float", "uint2double", "ull2double"), unsigned),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "rcp": np.reciprocal,
    "fma": fused_multiply_add,
    "llabs": np.abs,
    "finite": np.isfinite,
    "scalbn": np.ldexp,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: np.power(10.0, x),
    "sinpi": lambda x: np.sin(np.pi * x.astype(np.float64)),
    "cospi": lambda x: np.cos(np.pi * x.astype(np.float64)),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "logb": lambda x: np.floor(np.log2(np.abs(x), dtype=np.float64)),
    "remainder": _each(math.remainder),
    "cyl_bessel_i0": np.i0,
    "erf": erf,
    "erfc": _each(math.erfc),
    "erfinv": _each(lambda x: x * math.sqrt(math.pi) / 2 if abs(x) < 1e-6 else _quantile((x + 1) / 2) / math.sqrt(2)),
    "erfcinv": _each(lambda x: -_quantile(x / 2) / math.sqrt(2)),
    "normcdf": _each(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "normcdfinv": _each(_quantile),
    "lgamma": _each(math.lgamma, math.inf),
    "tgamma": _each(math.gamma),
    "popc": _bits(lambda bits: bits.count("1")),
    "clz": _bits(lambda bits: len(bits) - len(bits.lstrip("0"))),
    "ffs": _bits(lambda bits: bits[::-1].find("1") + 1),
    "brev": _bits(lambda bits: int(bits[::-1], 2)),
}


def find(symbol: str) -> Callable[..., Array] | None:
    """One entry serves every width and the fast version. Of the rounding modes, only the default has one."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if conversion := re.fullmatch(r"(?:float|double)2(u?)(int|ll)_(r[nzdu])", name):
        dtype = np.dtype(f"{conversion[1]}int{32 if conversion[2] == 'int' else 64}")
        return lambda x: to_integer(_ROUNDINGS[conversion[3]](x), dtype)
    stem = name.removesuffix("_rn")
    spellings = [stem, re.sub("(f|d|ll)$", "", stem), stem[1:] if stem != name else stem]
    return next((FUNCTIONS[spelling] for spelling in spellings if spelling in FUNCTIONS), None)
