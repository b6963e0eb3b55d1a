"""split."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opkiln as ok
from support import layouts, strategies
from support.calls import Call
from support.checks import assert_result, raises_from

splittable = strategies.arrays(strategies.shapes(min_rank=1))


@given(st.data(), splittable)
def test_equal_sections_match_numpy(device, data, x):
    shape = layouts.values_of(x).shape
    axis = data.draw(strategies.axes(len(shape)))
    divisors = [n for n in range(1, 68) if shape[axis] % n == 0]
    Call("split", x, data.draw(st.sampled_from(divisors)), axis).check()


@given(st.data(), splittable)
def test_ascending_indices_match_numpy(device, data, x):
    shape = layouts.values_of(x).shape
    axis = data.draw(strategies.axes(len(shape)))
    indices = data.draw(st.lists(st.integers(0, shape[axis]), max_size=6))
    Call("split", x, sorted(indices), axis).check()


@given(st.data(), splittable)
def test_negative_unordered_and_outlying_indices_slice_as_in_numpy(device, data, x):
    shape = layouts.values_of(x).shape
    axis = data.draw(strategies.axes(len(shape)))
    indices = data.draw(st.lists(st.integers(-shape[axis] - 2, shape[axis] + 2), max_size=6))
    Call("split", x, indices, axis).check()


@pytest.mark.parametrize(
    "rule", [np.int8(3), np.array(3), (1, 4), range(1, 5, 2), np.array([2, 3]), [2**40]], ids=repr
)
def test_the_rule_may_be_any_integer_or_sequence_of_them(device, rule):
    Call("split", np.arange(6), rule).check()


@pytest.mark.parametrize("sections", [1, 3])
def test_pieces_share_no_memory(sections):
    x = np.arange(12).reshape(6, 2)
    for a, b in itertools.combinations([x, *ok.split(x, sections)], 2):
        assert not np.shares_memory(a, b)


def test_a_thousand_pieces_keep_their_order(device):
    Call("split", np.arange(6000, dtype=np.int32).reshape(3, 2000), 1000, 1).check()


def test_a_list_can_be_split():
    assert_result(ok.split([1, 2, 3], [1]), [np.array([1]), np.array([2, 3])])


@pytest.mark.parametrize("sections", [0, -2, 5, 2**32 + 2])
def test_sections_must_be_a_positive_divisor(sections):
    with raises_from("split", ValueError, sections):
        ok.split(np.arange(6), sections)
