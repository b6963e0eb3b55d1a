"""concat_offset."""

import numpy as np
import pytest
from hypothesis import given

import opkiln as ok
from specs import SPECS
from support import layouts, strategies
from support.checks import assert_identical, raises_from


@given(strategies.joinable_arrays())
def test_offsets_locate_each_input_in_the_concatenation(arguments):
    arrays, axis = arguments
    arrays = [layouts.values_of(x) for x in arrays]
    joined = SPECS["concat"].expected(arrays, axis)

    offsets = ok.concat_offset([x.shape for x in arrays], axis)

    start = [0] * joined.ndim
    for x, offset in zip(arrays, offsets, strict=True):
        assert offset == tuple(start)
        block = tuple(slice(at, at + n) for at, n in zip(offset, x.shape, strict=True))
        assert_identical(joined[block], x)
        start[axis] += x.shape[axis]


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3), (4, 3)],
        ([2, 3], [4, 3]),
        np.array([[2, 3], [4, 3]]),
        [np.array([2, 3], np.int32), (np.uint8(4), 3)],
    ],
)
def test_offsets_are_a_list_of_tuples_of_python_integers(shapes):
    offsets = ok.concat_offset(shapes)
    assert offsets == [(0, 0), (2, 0)]
    assert {type(n) for offset in offsets for n in offset} == {int}


def test_offsets_do_not_wrap_at_32_bits():
    assert ok.concat_offset([[2**31 - 1]] * 3)[-1] == (4294967294,)


@pytest.mark.parametrize(
    "shapes",
    [[], [[2], [-1]], [[2, -3], [2, -3]], [[2, 3], [2]], [[2, 3], [2, 4]], [[2**62]] * 4],
    ids=["none", "negative", "negative-elsewhere", "ranks", "lengths", "overflow"],
)
def test_shapes_that_cannot_be_joined_are_refused(shapes):
    with raises_from("concat_offset", ValueError):
        ok.concat_offset(shapes)
