"""transpose and pad, around the sizes of their tiles and margins."""

import itertools

import numpy as np
import pytest

from support import dtypes
from support.calls import Call
from support.dtypes import random_bits

pytestmark = pytest.mark.work_groups

item_sizes = pytest.mark.parametrize("item_bytes", [1, 2, 3, 4, 8, 16])


@item_sizes
def test_matrices_around_a_tile_are_transposed_inside_out(device, rng, item_bytes):
    for shape in itertools.product([1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 131], repeat=2):
        x = random_bits(rng, shape, dtypes.dtype_of_size(item_bytes))
        Call("transpose", x).check_between_sentinels(shape[0])


@item_sizes
@pytest.mark.parametrize("shape", [(2, 3, 17, 19), (2, 35, 7, 9)], ids=str)
def test_every_order_of_an_images_axes(device, threads, rng, item_bytes, shape):
    x = random_bits(rng, shape, dtypes.dtype_of_size(item_bytes))
    for axes in itertools.permutations(range(4)):
        Call("transpose", x, axes).check()


def test_a_transposition_that_moves_nothing_still_copies():
    x = np.arange(5)
    assert not np.shares_memory(Call("transpose", x, 0).run(), x)


@item_sizes
def test_thin_and_thick_margins_stay_inside_out(device, rng, item_bytes):
    dtype = dtypes.dtype_of_size(item_bytes)
    x, values = random_bits(rng, (3, 5, 3), dtype), random_bits(rng, (3, 2), dtype)
    for axis, margin, others in itertools.product(range(3), [(0, 1), (2, 0), (67, 4099)], (0, 1)):
        widths = [margin if i == axis else (others, 0) for i in range(3)]
        Call("pad", x, widths, constant_values=values).check_between_sentinels(axis)


@item_sizes
@pytest.mark.parametrize(
    "shape", [(701, 3), (1, 9, 11, 3), (1, 1, 5), (2, 9, 3), (1, 0, 3)], ids=str
)
def test_one_value_fills_the_margins_of_any_axes(device, rng, item_bytes, shape):
    dtype = dtypes.dtype_of_size(item_bytes)
    x, value = random_bits(rng, shape, dtype), random_bits(rng, (1,), dtype)
    for widths in itertools.product([(0, 0), (1, 2)], repeat=len(shape)):
        Call("pad", x, widths, constant_values=value).check_between_sentinels(len(shape))


@pytest.mark.parametrize(
    "pad_width", [0, 2, (1,), (1, 2), [(1, 2)], [[1], [2]], np.array([[0, 1], [2, 3]])], ids=repr
)
@pytest.mark.parametrize("values", [7, -0.0, np.nan, (1, 2), [[1], [2]], [(1, 2), (3, 4)]], ids=str)
def test_widths_and_values_broadcast_as_in_numpy(device, pad_width, values):
    Call("pad", np.arange(6, dtype="f4").reshape(2, 3), pad_width, constant_values=values).check()


@pytest.mark.parametrize("dtype", [*dtypes.ARITHMETIC, "?", "M8[ms]", "S3", "U3"], ids=str)
def test_the_default_value_is_numpys(device, rng, dtype):
    Call("pad", dtypes.random_array(rng, (2, 3), dtype), 1).check()


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0)], ids=str)
def test_a_scalar_or_an_empty_array_can_be_padded(device, shape):
    Call("pad", np.ones(shape), (1, 2), constant_values=7).check()
