"""Graphs and cuBLAS, as the PTX engine stands in for them."""

from ctypes import c_void_p

import pytest
import torch
from torch.testing import assert_close


@pytest.fixture
def kernels(ptx_kernels_of):
    return ptx_kernels_of("ptx/host.cu")


def addresses(*tensors):
    return [c_void_p(tensor.data_ptr()) for tensor in tensors]


@pytest.mark.parametrize(("times", "expected"), [(0, [5, 5]), (3, [1, 8])])
def test_captured_work_runs_at_each_replay_and_not_before(kernels, times, expected):
    x = kernels.on_device(torch.full((2,), 5.0))
    assert (kernels.library.replay(*addresses(x), times), x.tolist()) == (0, expected)


def test_a_batched_product(kernels):
    out, x, w = map(kernels.on_device, (torch.randn(2, 3, 5), torch.randn(2, 3, 4), torch.randn(5, 4)))
    expected = 2 * x @ w.T + out
    assert kernels.library.linear(*addresses(out, x, w), 4) == 0
    assert_close(out, expected)


def test_a_leading_dimension_that_is_too_small_is_refused_and_one_too_large_is_located(kernels):
    given = addresses(*map(kernels.on_device, (torch.zeros(2, 3, 5), torch.zeros(2, 3, 4), torch.zeros(5, 4))))
    assert (kernels.library.linear(*given, 3), kernels.runtime.take_faults()) == (7, [])
    assert kernels.library.linear(*given, 5) != 0
    (fault,) = kernels.runtime.take_faults()
    assert (fault.kind, fault.place.line) == ("out_of_bounds", kernels.marked("linear", "here"))


def test_a_product_with_an_epilogue(kernels):
    out, x, w, bias = map(kernels.on_device, (torch.zeros(3, 5), torch.randn(3, 4), torch.randn(5, 4), torch.randn(5)))
    assert kernels.library.linear_with_epilogue(*addresses(out, x, w, bias)) == 0
    assert_close(out, (x @ w.T + bias).relu())


def test_a_module_loads_from_ptx_but_not_from_machine_code(kernels):
    ptx = b""".version 8.0 .target sm_80 .address_size 64 .visible .global .u32 held;
    .visible .entry tell(.param .u64 out) {
        .reg .b64 at; .reg .b32 value; ld.param.u64 at, [out]; ld.global.u32 value, [held]; st.u32 [at], value; ret;
    }"""
    out, not_found = kernels.on_device(torch.zeros(1, dtype=torch.int32)), 500
    assert (kernels.library.load_and_launch(ptx, *addresses(out)), out.item()) == (not_found, 7)
    assert kernels.library.load_and_launch(b"\x7fELF" + bytes(60), *addresses(out)) == -1
    assert "no plain PTX" in kernels.runtime.take_faults()[0].message
