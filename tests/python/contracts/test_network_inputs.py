"""What the neural-network ops take on the host (any layout, mixed dtypes), and their scalars."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opkiln as ok
from specs import SPECS, ops_where
from support import dtypes, layouts
from support.calls import Call, calls_and_results
from support.checks import assert_result
from support.dtypes import random_array

MIXED = [np.dtype(name) for name in ("f2", "f4", "f8", "i1", "u1", "i4", "u8", "?")]


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.drawn))
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_operands_of_any_layout_give_their_logical_values(op, data):
    call, expected = data.draw(calls_and_results(op, any_layout=True))
    call.check(expected)


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.promotes))
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_mixed_dtypes_are_promoted_first(op, data):
    mixed_with = list(filter(SPECS[op].takes, MIXED))
    call, expected = data.draw(calls_and_results(op, any_layout=True, mixed_with=mixed_with))
    call.check(expected)


@pytest.mark.parametrize("layout", [layouts.backwards, layouts.stepped, layouts.byte_swapped])
@pytest.mark.parametrize("shape", [(30011, 3), (3, 100003)], ids=str)
def test_an_input_that_is_converted_in_blocks_stays_in_step_with_the_others(rng, layout, shape):
    x, row = layout(random_array(rng, shape, "f4")), random_array(rng, shape[1:], "f4")
    Call("relu", x, alpha=row).check()
    Call("add", x, row.astype("f8")).check()
    Call("clip", x, row, x[::-1]).check()


@pytest.mark.parametrize("op", ["add", "multiply"])
class TestBinaryPromotion:
    def test_every_pair_of_dtypes_promotes_as_in_numpy(self, op):
        for first, second in itertools.product(dtypes.ARITHMETIC, [*dtypes.ARITHMETIC, bool]):
            a, b = np.arange(5).astype(first), np.arange(5).astype(second)
            Call(op, a, b).check(getattr(np, op)(a, b))

    @pytest.mark.parametrize("scalar", [3, 0.1, True, np.float64(0.1), np.int16(3)], ids=repr)
    def test_only_python_scalars_are_weak(self, rng, op, scalar):
        for dtype in ("u1", "i4", "f2", "f4", "c8"):
            x = np.arange(67).astype(dtype)
            Call(op, x, scalar).check(getattr(np, op)(x, scalar))
            Call(op, scalar, x).check(getattr(np, op)(scalar, x))

    def test_a_python_float_leaves_bfloat16_alone(self, device, rng, op):
        Call(op, random_array(rng, (67,), dtypes.BFLOAT16), 0.1).check()

    @pytest.mark.parametrize(("a", "b"), [(2, 3), (2, 0.5), (2j, 3), (np.float32(2), 3j)])
    def test_two_scalars_give_a_0d_array(self, op, a, b):
        Call(op, a, b).check(np.asarray(getattr(np, op)(a, b)))


@pytest.mark.parametrize("dtype", ["u1", "i1", "i8", "f2", "f4"])
@pytest.mark.parametrize(
    "bound", [6, 2.5, np.float32(2.5), np.float64(0.1), np.int16(300), np.array(6, "u1")], ids=repr
)
def test_a_bound_promotes_as_in_numpy_clip(dtype, bound):
    x = np.arange(67).astype(dtype)
    Call("clip", x, bound).check(np.clip(x, bound, None))
    Call("clip", x, 1, bound).check(np.clip(x, 1, bound))
    Call("relu", x, clip=bound).check(np.clip(x, 0, bound))


@pytest.mark.parametrize("alpha", [np.float64(0.1), [0.1], np.full(3, 0.1), [1, 2, 3]], ids=repr)
@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.arithmetic
def test_alpha_never_promotes(device, rng, dtype, alpha):
    x = random_array(rng, (67, 3), dtype)
    assert Call("relu", x, alpha=alpha).run().dtype == dtype
    Call("relu", x, alpha=alpha).check()


@pytest.mark.parametrize(
    ("op", "shape"),
    [(ok.depthwise_conv2d, (3, 3, 3)), (ok.conv2d, (3, 3, 3, 5)), (ok.linear, (3, 5))],
)
def test_an_integer_image_is_promoted_by_its_weights(rng, op, shape):
    x, weights = random_array(rng, (1, 5, 7, 3), "u1"), random_array(rng, shape, "f4")
    assert_result(op(x, weights), op(x.astype("f4"), weights))


def test_nchw_images_are_passed_as_a_transposed_view(rng):
    x = random_array(rng, (2, 19, 9, 11), "f4").transpose(0, 2, 3, 1)
    Call("max_pool2d", x, 2, return_indices=True).check()
    Call("avg_pool2d", x, (9, 11)).check()
    Call("depthwise_conv2d", x, random_array(rng, (3, 3, 19), "f4")).check()
    Call("conv2d", x, random_array(rng, (5, 19, 3, 3), "f4").transpose(2, 3, 1, 0)).check()
