"""constant."""

import contextlib

import numpy as np
import pytest
from hypothesis import given

import opkiln as ok
from specs import SPECS
from support import strategies
from support.calls import Call
from support.checks import assert_identical, assert_result, raises_from


@given(strategies.arrays())
def test_constant_is_a_dense_read_only_array_of_the_same_values(isa, x):
    result = ok.constant(x)

    assert type(result) is np.ndarray
    assert result.flags.c_contiguous
    assert not result.flags.writeable
    assert_identical(result, SPECS["constant"].expected(x))


@given(strategies.arrays())
def test_constant_holds_its_values_on_any_device(device, x):
    assert_identical(Call("constant", x).run(), SPECS["constant"].expected(x))


@pytest.mark.parametrize("dtype", [None, "f2", "i4", complex])
@pytest.mark.parametrize("value", [3, 2.5, [[1, 2], [3, 4]], [], np.arange(3.0)], ids=repr)
def test_constant_converts_as_numpy_does(device, value, dtype):
    assert_identical(Call("constant", value, dtype).run(), np.array(value, dtype))


def test_constant_does_not_follow_its_source():
    source = np.arange(4)
    result = ok.constant(source)
    source[:] = 9
    assert_identical(result, np.arange(4))


@pytest.mark.parametrize("shape", [(), (4,), (1 << 20,)])
def test_constant_cannot_be_made_writable(shape):
    result = ok.constant(np.ones(shape))

    with pytest.raises(ValueError, match="read-only"):
        result[...] = 0
    for array in (result, result.view()):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert memoryview(result).readonly


def test_constant_cannot_be_written_through_its_base():
    result = ok.constant(np.arange(4))
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        result.base.flags.writeable = True
        result.base[...] = 9
    assert_identical(result, np.arange(4))


def test_constant_is_refused_as_out(device):
    with raises_from("fill", ValueError, "out"):
        Call("fill", 2, 0.0).run(out=Call("constant", [1.0, 2.0]).launch())


def test_results_made_from_a_constant_are_writable():
    assert_result(ok.tile(ok.constant([1, 2]), 1), np.array([1, 2]))


def test_a_python_integer_that_does_not_fit_overflows():
    with raises_from("constant", OverflowError):
        ok.constant([1, 300], np.int8)
