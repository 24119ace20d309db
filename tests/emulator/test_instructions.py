"""Each form of a scalar instruction, on random operands and edge cases."""

import lzma
import math

import msgspec
import pytest
import torch

from tests.emulator import warp_forms
from tests.emulator.ptx_forms import (
    CASES,
    FLOATS,
    FORMS,
    RECORD,
    as_tensor,
    bits_of,
    kernel_source,
    operands_of,
    value_of,
)


@pytest.fixture(scope="module")
def kernels(ptx_kernels_of):
    return ptx_kernels_of("forms", text=kernel_source())


def differences(kernels, form, expected, tolerance):
    """One NaN is as good as another."""
    kind = form.types.split()[0]
    out, _ = kernels.launch(
        "run_form", torch.zeros(CASES, dtype=torch.int64), as_tensor(form), FORMS.index(form), block=CASES
    )
    assert [fault for fault in kernels.faults if fault.kind != "uninitialised"] == []
    found = []
    for operands, got, wanted in zip(operands_of(form), out.tolist(), expected, strict=True):
        a, b = value_of(got, kind), value_of(wanted, kind)
        is_close = form.is_approximate and math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance / 1000)
        if (got - wanted) % 2**64 and not (kind in FLOATS and math.isnan(a) and math.isnan(b)) and not is_close:
            found.append(f"{[hex(bits) for bits in operands]}: {a}, not {b}")
    return found[:4]


@pytest.mark.parametrize("form", [form for form in FORMS if form.meaning], ids=lambda form: form.text)
def test_a_form_means_what_the_manual_says(kernels, form):
    result, *kinds = form.types.split()
    expected = [bits_of(form.meaning(*map(value_of, case, kinds)), result) for case in operands_of(form)]
    assert differences(kernels, form, expected, 1e-6) == []


@pytest.fixture(scope="module")
def recorded():
    results = msgspec.msgpack.decode(lzma.decompress(RECORD.read_bytes()))["results"]
    return lambda name, dtype: torch.frombuffer(bytearray(results[name]), dtype=dtype)


def test_each_form_gives_what_a_gpu_gave(kernels, recorded):
    found = {form.text: differences(kernels, form, recorded(form.text, torch.int64).tolist(), 2e-3) for form in FORMS}
    assert {text: cases for text, cases in found.items() if cases} == {}


@pytest.mark.parametrize("name", warp_forms.NAMES)
def test_a_warps_form_gives_what_a_gpu_gave(ptx_kernels_of, recorded, name):
    kernels = ptx_kernels_of("ptx/warp_forms.cu", ("-arch=sm_90a",))
    out, (operands, sums) = warp_forms.run(name, kernels.library, kernels.on_device), warp_forms.types_of(name)
    assert kernels.runtime.take_faults() == []
    if sums is None:
        assert torch.equal(out, recorded(name, torch.int32))
    else:
        wanted = recorded(name, sums)
        # A GPU truncates each term to the largest one's digits, of which it keeps only 14 for 8-bit floats.
        share = 2**-11 if operands.itemsize == 1 else 4 * torch.finfo(sums).eps
        bound = share * float(wanted.nan_to_num(0, 0, 0).abs().max())
        torch.testing.assert_close(out.view(sums), wanted, rtol=0, atol=bound, equal_nan=True)
