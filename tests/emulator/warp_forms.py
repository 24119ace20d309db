"""The operands of the kernels in data/ptx/warp_forms.cu, and how a GPU or the emulator runs one."""

import ctypes
import math
import random
import re
from pathlib import Path

import torch

SOURCE = Path(__file__).parent / "data" / "ptx" / "warp_forms.cu"
NAMES = re.findall(r"^__global__ void (\w+)", SOURCE.read_text(), re.MULTILINE)
_TYPES = {
    **{"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64},
    **{"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2},
}
_INPUT_WORDS, _WORDS_A_THREAD, _SWIZZLES, _MAP_BYTES, _ROW_BYTES = 4096, 8, 4, 128, 256


def types_of(name):
    """Of the operands and of the sums; None for bits."""
    found = re.search(r"_of_(\w+)_to_(\w+)$", name)
    return (_TYPES[found[1]], _TYPES[found[2]]) if found else (None, None)


def _words(source, dtype, count):
    """The same on any machine."""
    if dtype is None:
        return torch.frombuffer(bytearray(source.randbytes(4 * count)), dtype=torch.int32)
    edges = [0.0, -0.0, torch.finfo(dtype).smallest_normal / 2, math.inf, math.nan]
    values = [
        source.choice(edges) if source.random() < 1 / 200 else source.uniform(-4, 4)
        for _ in range(4 * count // dtype.itemsize)
    ]
    tensor = torch.tensor(values, dtype=torch.float64)
    return (tensor.nan_to_num(math.nan, 448) if dtype == torch.float8_e4m3fn else tensor).to(dtype).view(torch.int32)


def run(name, library, on_device):
    """`library` has an entry for each kernel. Returns the words of `out`."""
    source, threads = random.Random(name), 128 if name.startswith("group_") else 32
    operands, sums = types_of(name)
    given = on_device(_words(source, operands, _INPUT_WORDS))
    out = on_device(_words(source, sums, _WORDS_A_THREAD * threads))
    maps = torch.zeros(2 * _SWIZZLES, _MAP_BYTES, dtype=torch.uint8)
    for number, encoded in enumerate(maps):
        matrix = given if number < _SWIZZLES else out
        addresses = map(ctypes.c_void_p, (encoded.data_ptr(), matrix.data_ptr()))
        assert library.encode(*addresses, matrix.nbytes // _ROW_BYTES, number % _SWIZZLES) == 0
    maps = on_device(maps)
    values = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (out, given, maps)]
    arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    assert library[f"launch_{name}"]((ctypes.c_uint * 8)(1, 1, 1, threads, 1, 1, 0, 0), arguments) == 0
    return out.cpu().clone()
