"""Record what a GPU gives for each form in ptx_forms.py and warp_forms.py, for test_instructions.py to compare with.

Run it as `python -m tests.emulator.record_hardware [FILE]`, on a machine with an H100 and nvcc.
"""

import ctypes
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import torch

from tests.emulator import warp_forms
from tests.emulator.ptx_forms import CASES, FORMS, RECORD, as_tensor, kernel_source


def build(text, kernels):
    entries = (RECORD.parents[1] / "entry.cuh").read_text() + "".join(f"ENTRY({name})\n" for name in kernels)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "forms.cu").write_text(text + entries)
        flags = ["-gencode=arch=compute_90a,code=sm_90a", "-shared", "-Xcompiler=-fPIC", "-lcuda"]
        subprocess.run(["nvcc", *flags, "forms.cu", "-o", "forms.so"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/forms.so")


def run_form(library, index):
    out, given = torch.zeros(CASES, dtype=torch.int64, device="cuda"), as_tensor(FORMS[index]).cuda()
    values = [ctypes.c_int64(value) for value in (out.data_ptr(), given.data_ptr(), index)]
    arguments = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    assert library.launch_run_form((ctypes.c_uint * 8)(1, 1, 1, CASES, 1, 1, 0, 0), arguments) == 0
    return out.cpu()


def main():
    library = build(kernel_source(), ["run_form"])
    results = {form.text: run_form(library, index) for index, form in enumerate(FORMS)}
    library = build(warp_forms.SOURCE.read_text(), warp_forms.NAMES)
    results |= {name: warp_forms.run(name, library, torch.Tensor.cuda) for name in warp_forms.NAMES}
    record = {
        "gpu": torch.cuda.get_device_name(),
        "results": {name: tensor.numpy().tobytes() for name, tensor in results.items()},
    }
    Path(sys.argv[1] if sys.argv[1:] else RECORD).write_bytes(lzma.compress(msgspec.msgpack.encode(record)))


if __name__ == "__main__":
    main()
