"""take: its indices' dtypes, places and limits."""

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.calls import Call
from support.checks import assert_identical, assert_result, raises_from

X = np.arange(60, dtype=np.float32).reshape(3, 5, 4)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("indices", [2, [-3, 2, 2, -1], [[0, 1], [-2, 0]]], ids=str)
def test_negative_indices_count_from_the_end(device, axis, indices):
    Call("take", X, np.array(indices), axis).check(np.asarray(np.take(X, indices, axis)))


@pytest.mark.parametrize("dtype", dtypes.INTEGERS, ids=str)
@pytest.mark.arithmetic
def test_indices_may_be_any_integers(device, dtype):
    Call("take", X, np.array([4, 0, 3], dtype), 1).check()


@pytest.mark.parametrize(
    "indices",
    [1, np.int8(-1), [], [[]], (2, 0), range(3), np.array([2, 0, 1], ">i2")[::-1]],
    ids=repr,
)
def test_indices_may_be_host_values_beside_any_array(device, indices):
    result = ok.take(devices.placed(X), indices, 1)
    assert_result(devices.fetched(result), np.take(X, np.array(indices, int), 1))


def test_a_host_array_is_not_moved_to_its_indices(accelerator):
    with raises_from("take", ValueError, accelerator, "cpu"):
        ok.take(X, ok.asarray([0], device=accelerator))


@pytest.mark.parametrize(
    ("bad", "dtype"),
    [
        *[(5, "i4"), (-6, "i4"), (-(2**31), "i4"), (2**32, "i8"), (-(2**63), "i8")],
        *[(2**63, "u8"), (2**64 - 1, "u8"), (-128, "i1")],
    ],
)
@pytest.mark.parametrize("count", [1, 20_001])
def test_the_first_index_out_of_range_is_named_and_out_is_left_alone(
    device, threads, bad, dtype, count
):
    indices = np.zeros(count, dtype)
    indices[-1], indices[count // 2] = 99, bad
    before = np.full((3, count, 4), 7, X.dtype)
    out = devices.placed(before.copy())

    with raises_from("take", IndexError, f"holds {bad},", "length 5"):
        Call("take", X, indices, 1).run(out=out)

    assert_identical(devices.fetched(out), before)
    Call("take", X, indices[:1] * 0, 1).check()


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)], ids=str)
def test_an_empty_array_checks_its_indices_too(device, shape):
    with raises_from("take", IndexError, "holds 2,"):
        Call("take", np.zeros(shape, "f4"), np.array([2]), 0).run()


@pytest.mark.parametrize("indices", [[1.0], np.zeros(0), ["1"], None, [2**70]], ids=repr)
def test_indices_that_are_not_integers_are_refused(device, indices):
    with raises_from("take", TypeError, "indices"):
        ok.take(devices.placed(X), indices)


def test_out_may_be_the_indices(device):
    table, indices = np.arange(9001)[::-1] * 3, np.arange(9001)
    out = devices.placed(indices.copy())
    ok.take(devices.placed(table), out, out=out)
    assert_identical(devices.fetched(out), table)
