"""Pad modes, ragged batches, picking along an axis, views with axes of length 1, and creation."""

import numpy as np
import pytest

import opkiln as ok
from support import dtypes
from support.calls import Call
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array

modes = pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])


@modes
def test_padding_may_be_wider_than_the_array(device, threads, rng, mode):
    for shape in [(1,), (2,), (5,), (3, 1), (4, 19), (2, 3, 3)]:
        x = random_array(rng, shape, "f4")
        for widths in [0, 1, (2, 0), (0, 11), (13, 7)]:
            Call("pad", x, widths, mode).check()


@modes
@pytest.mark.parametrize("dtype", ["u1", "f2", "c16", "S3"])
def test_an_image_of_any_dtype_is_padded_in_some_axes(isa, rng, mode, dtype):
    x = random_array(rng, (2, 9, 67, 3), dtype)
    Call("pad", x[:, ::-1], ((0, 0), (2, 3), (4, 1), (0, 0)), mode).check()


@modes
def test_an_empty_axis_has_nothing_to_repeat(mode):
    Call("pad", np.ones((0, 3)), ((0, 0), (1, 2)), mode).check()
    with raises_from("pad", ValueError):
        ok.pad(np.ones((0, 3)), 1, mode)


def test_a_ragged_batch_is_promoted_and_padded_on_either_side():
    rows = [np.int8([1]), np.int32([2, 3, 4]), np.int8([])]
    assert_result(ok.pad_stack(rows), np.int32([[1, 0, 0], [2, 3, 4], [0, 0, 0]]))
    assert_result(ok.pad_stack(rows, 9, side="left"), np.int32([[9, 9, 1], [2, 3, 4], [9, 9, 9]]))


def test_negative_indices_count_from_the_end_of_their_line(device, rng):
    x = random_array(rng, (5, 7, 3), "f4")
    for axis, length in enumerate(x.shape):
        Call("take_along_axis", x, rng.integers(-length, length, x.shape), axis).check()


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_outside_its_line_is_given(device, index):
    with pytest.raises(IndexError, match=str(index)):
        Call("take_along_axis", np.ones((2, 3), "f4"), np.array([[0], [index]])).run()


def test_only_axes_of_length_1_come_and_go_as_views():
    x = np.ones((1, 3, 1, 2))
    for op, axis in [("squeeze", None), ("squeeze", -2), ("expand_dims", (0, -1))]:
        result = getattr(ok, op)(x, axis)
        assert result.shape == getattr(np, op)(x, axis).shape
        assert np.shares_memory(result, x)
    with raises_from("squeeze", ValueError, x.shape):
        ok.squeeze(x, 1)
    with raises_from("broadcast_to", ValueError, x.shape, (3, 2)):
        ok.broadcast_to(x, (3, 2))


@pytest.mark.parametrize("op", ["zeros", "ones"])
def test_zeros_and_ones_are_numpys(op):
    for dtype in [None, bool, *dtypes.ARITHMETIC, "S3", "U3"]:
        assert_result(getattr(ok, op)((2, 3), dtype), getattr(np, op)((2, 3), dtype), dtype)


@pytest.mark.parametrize("bounds", [(5,), (2, 9, 3), (9, 2, -2), (0, 1, 0.1), (2.0,)], ids=str)
def test_a_range_is_numpys(bounds):
    assert_identical(ok.arange(*bounds), np.arange(*bounds))
