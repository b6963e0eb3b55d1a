"""tile."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opkiln as ok
from support import strategies
from support.calls import Call
from support.dtypes import random_array


@given(strategies.arrays(strategies.shapes(max_items=400)), strategies.shapes(max_items=100))
def test_tile_matches_numpy(device, x, reps):
    Call("tile", x, reps).check()


@given(st.data(), st.integers(6, 9))
def test_tile_matches_numpy_at_high_rank(device, data, rank):
    x = data.draw(strategies.arrays(strategies.shapes(rank, rank, max_items=300)))
    Call("tile", x, data.draw(strategies.shapes(rank, rank, max_items=60))).check()


@pytest.mark.parametrize("reps", [3, np.int8(3), (), [2, 1, 2], np.array([2, 3])], ids=repr)
@pytest.mark.parametrize("x", [5, [1.5, 2.5], [[1], [2]]], ids=repr)
def test_tile_takes_lists_and_scalars(x, reps):
    Call("tile", x, reps).check()


def test_zero_repeats_give_an_empty_result(device):
    Call("tile", np.ones((2, 3)), [0, 2]).check(np.empty((0, 6)))


def test_an_empty_input_may_be_repeated_any_number_of_times(device):
    Call("tile", np.ones(0), [2**62]).check(np.empty(0))


def test_one_repeat_still_copies():
    x = np.arange(4)
    assert not np.shares_memory(ok.tile(x, 1), x)


def test_tile_takes_numpys_highest_rank(device, rng):
    x = random_array(rng, (2, 3), "f4")
    ones = [1] * 62
    expected = np.tile(x, (3, 2)).reshape(6, *ones, 6)
    Call("tile", x.reshape(2, *ones, 3), (3, *ones, 2)).check(expected)
