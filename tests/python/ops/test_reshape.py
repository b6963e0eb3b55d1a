"""reshape: the values on any device, and when the host gives a view."""

import math
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opkiln as ok
from support import dtypes, layouts, strategies
from support.calls import Call
from support.checks import assert_identical, assert_result


@st.composite
def regrouped(draw, shape):
    """Another shape of the same size: some axes are split, then some neighbours are merged."""
    factors = []
    for length in shape:
        factor = draw(st.sampled_from([n for n in (1, 2, 3, 4) if length % n == 0]))
        factors += [factor, length // factor]
    result = []
    for factor in draw(st.just(factors) | st.permutations(factors)):
        if result and draw(st.booleans()):
            result[-1] *= factor
        else:
            result.append(factor)
    if result and math.prod(result) and draw(st.booleans()):
        result[draw(strategies.axes(len(result)))] = -1
    return tuple(result)


@given(st.data(), strategies.shapes(), strategies.movement_dtypes)
def test_elements_keep_their_row_major_order(device, rng, data, shape, dtype):
    Call("reshape", dtypes.random_array(rng, shape, dtype), data.draw(regrouped(shape))).check()


@pytest.mark.parametrize("shape", [6, -1, [3, 2], np.array([-1, 2]), (np.int8(6), 1)], ids=repr)
def test_the_shape_is_an_integer_or_a_sequence(device, shape):
    Call("reshape", np.arange(6).reshape(2, 3), shape).check()


def test_one_element_takes_any_rank(device):
    Call("reshape", np.ones((1, 1)), ()).check()
    Call("reshape", np.ones(()), (1, -1, 1)).check()


class TestOnTheHost:
    @settings(max_examples=4 * settings().max_examples)
    @given(st.sampled_from(layouts.ALL), st.data(), strategies.shapes(max_rank=4, max_items=300))
    def test_the_result_is_a_view_exactly_where_numpys_is(self, rng, layout, data, shape):
        x = layout(dtypes.random_array(rng, shape, "f4"))
        array, new_shape = getattr(x, "array", x), data.draw(regrouped(shape))
        expected = array.reshape(new_shape)

        result = ok.reshape(x, new_shape)

        assert type(result) is np.ndarray
        assert_identical(layouts.values_of(result), layouts.values_of(expected))
        if np.may_share_memory(expected, array):
            assert (result.ctypes.data, result.dtype) == (array.ctypes.data, array.dtype)
            assert array.flags.writeable or not result.flags.writeable
        elif array.size:
            assert_result(result, layouts.values_of(expected))

    def test_a_write_to_the_view_reaches_the_input(self):
        x = np.zeros((4, 6))[::-1, ::2]
        ok.reshape(x, (2, 2, 3))[1, 0, 2] = 7
        assert x[2, 2] == 7

    def test_a_view_of_a_constant_can_never_be_written(self):
        view = ok.reshape(ok.constant([1, 2]), (2, 1))
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True

    @pytest.mark.parametrize("layout", [layouts.dense, layouts.dlpack_dense, layouts.dlpack_legacy])
    def test_the_view_keeps_its_input_alive_and_no_longer(self, layout):
        x = layout(np.arange(6))
        watcher = weakref.ref(getattr(x, "array", x))
        view = ok.reshape(x, (2, 3))

        del x
        assert watcher() is not None
        del view
        assert watcher() is None
