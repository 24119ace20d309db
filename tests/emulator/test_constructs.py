import ctypes

import pytest
import torch
from torch.testing import assert_close


@pytest.fixture
def kernels(kernels_of):
    return kernels_of("constructs.cu")


def integers(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def test_a_launch_has_three_dimensions(kernels):
    out = kernels.result("coordinates", integers(4 * 3 * 2 * 2 * 7 * 5, 6), grid=(2, 3, 4), block=(5, 7, 2))
    assert torch.equal(out.long(), torch.cartesian_prod(*map(torch.arange, (4, 3, 2, 2, 7, 5))))


def test_static_shared_memory(kernels):
    a, b = torch.randn(2, 19, 19)
    assert_close(kernels.result("tiled_product", torch.zeros(19, 19), a, b, 19, grid=(3, 3), block=(8, 8)), a @ b)


def test_dynamic_shared_memory(kernels):
    x = torch.randn(3, 1024, dtype=torch.float64)
    assert torch.equal(kernels.result("reverse_rows", x * 0, x, grid=3, block=1024, shared=8192), x.flip(1))


@pytest.mark.parametrize("width", [8, 32])
def test_shuffles_stay_within_their_segment(kernels, width):
    assert kernels.result("shuffles", integers(4, 64), width, block=64).tolist() == [
        [t - t % width + 3 for t in range(64)],
        [t - 2 if t % width >= 2 else t for t in range(64)],
        [t + 2 if t % width + 2 < width else t for t in range(64)],
        [t ^ 5 for t in range(64)],
    ]


def test_votes(kernels):
    out = kernels.result("votes", torch.zeros(32, 8, dtype=torch.uint32))
    assert out.tolist() == [
        [0x11111111, 1, 0xFF << lane // 8 * 8, 1, 496, 31, 1005, lane % 2 * 0xAAAAAAAA] for lane in range(32)
    ]


def test_the_branches_of_a_warp_have_masks_of_their_own(kernels):
    assert kernels.result("masked_halves", integers(32)).tolist() == [1] * 16 + [31] * 16


def test_integer_atomics(kernels):
    out = kernels.result("integer_atomics", integers(12), grid=3)
    assert out.tolist() == [sum(range(96)), -96, -95, 95, 255, 96, 0, 9, 6, 4, 0, 96]


def test_float_atomics(kernels):
    x = torch.randn(96)
    assert_close(kernels.result("float_atomics", torch.zeros(2), x, grid=3), torch.stack([x.sum(), x.max()]))


def test_vector_types(kernels):
    x = torch.randn(32, 4)
    assert torch.equal(kernels.result("vectors", x * 0, x), x.flip(1))


def test_integer_intrinsics_and_a_division_by_zero(kernels):
    out = kernels.result("bits", integers(13) + 0x0310, 0x0310, block=1)
    assert out.tolist() == [3, 22, 5, 0x08C, 0xC4, 32, 0x1003, 36, 0x3100, 2, 3, 2**31 - 1, -1]


def test_constant_memory_and_device_variables(kernels):
    x, before = torch.randn(32), kernels.library.count_calls()
    values = (ctypes.c_float * 4)(1, 2, 3, 4)
    assert kernels.library.set_coefficients(values, 3) == 0
    assert kernels.library.set_coefficients(values, 4) == 1
    assert_close(kernels.result("polynomial", x), 1 + 2 * x + 3 * x * x)
    assert kernels.library.count_calls() == before + 32


@pytest.mark.parametrize("joins", [True, False])
def test_a_side_stream_is_joined_only_by_waiting_for_it(kernels, joins):
    kernels.runtime.synchronize_device()
    assert kernels.library.through_streams(joins) == 111
    assert kernels.runtime.has_unjoined_work(0) != joins
    assert kernels.runtime.take_faults() == []


def test_the_device_is_an_h100(kernels):
    assert kernels.library.multiprocessors() == 132


def test_a_launch_from_a_configuration_converts_its_arguments(kernels):
    assert kernels.result("configured", integers(2, 3), grid=2, block=3).tolist() == [[-5, -4, -3]] * 2
