"""What every op takes as input, and what it refuses."""

import math
import weakref

import numpy as np
import pytest

import opkiln as ok
from support import dlpack, dtypes, layouts
from support.calls import COMPUTES_ON, Call, one_call_per_op, takes
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array
from support.processes import output_of

TAKES_ONE_INPUT = {
    "concat": lambda x: ok.concat([x, x]),
    "stack": lambda x: ok.stack([x, x]),
    "split": lambda x: ok.split(x, 1),
    "constant": ok.constant,
    "fill": lambda x: ok.fill((3, 2), x),
    "zeros_like": ok.zeros_like,
    "tile": lambda x: ok.tile(x, 2),
    "add_n": lambda x: ok.add_n([x, x]),
    "transpose": ok.transpose,
    "pad": lambda x: ok.pad(x, 1),
    "add": lambda x: ok.add(x, x),
    "multiply": lambda x: ok.multiply(2, x),
    "add_padded": lambda x: ok.add_padded([x, x], 3),
    "relu": ok.relu,
    "clip": lambda x: ok.clip(x, 0, x),
    "softmax": ok.softmax,
    "sigmoid": ok.sigmoid,
    "hard_sigmoid": ok.hard_sigmoid,
    "hard_swish": ok.hard_swish,
    "linear": lambda x: ok.linear(x, np.ones((2, 2)), x),
}
# These keep their input alive, or need another rank.
READS_ONE_INPUT = TAKES_ONE_INPUT | {
    "reshape": lambda x: ok.reshape(x, -1),
    "max_pool2d": lambda x: ok.max_pool2d(x, 1),
    "avg_pool2d": lambda x: ok.avg_pool2d(x, 1),
    "depthwise_conv2d": lambda x: ok.depthwise_conv2d(np.ones((1, 1, 1, 2)), np.ones((1, 1, 2)), x),
    "conv2d": lambda x: ok.conv2d(np.ones((1, 1, 1, 2)), np.ones((1, 1, 2, 2)), x),
}


@pytest.mark.parametrize("dtype", dtypes.MOVEMENT, ids=str)
def test_every_op_reads_every_layout_and_leaves_it_unchanged(isa, rng, dtype):
    inputs = []
    for layout in layouts.available_for(dtype):

        def make(shape, layout=layout):
            x = layout(random_array(rng, shape, dtype))
            inputs.append((x, layouts.values_of(x)))
            return x

        for call in one_call_per_op(make):
            if takes(call.op, dtype):
                call.check()

    for x, before in inputs:
        assert_identical(layouts.values_of(x), before)


def test_a_batch_of_zero_gives_an_empty_result(device):
    x = np.ones((0, 4, 3), np.float32)
    Call("concat", [x, x], -1).check()
    Call("stack", [x, x], 1).check()
    Call("split", x, 3, -1).check()
    Call("fill", x.shape, [1, 2, 3]).check()
    Call("zeros_like", x).check()
    Call("tile", x, (2, 2, 2)).check()
    Call("add_n", [x, x], weights=[1, 2]).check()
    Call("reshape", x, (2, -1, 3)).check()
    Call("transpose", x).check()
    Call("pad", x, ((0, 0), (1, 2), (0, 1))).check()
    Call("add", x, np.ones(3, np.float32)).check()
    Call("multiply", x, x).check()
    Call("add_padded", [x, x[..., :1]]).check()
    Call("relu", x, alpha=[1, 2, 3]).check()
    Call("clip", x, 0, 1).check()
    for axis in range(3):
        Call("softmax", x, axis).check()


@pytest.mark.parametrize("shape", [(0, 4, 5, 3), (2, 4, 5, 0)])
def test_no_images_or_no_channels_give_an_empty_result(device, shape):
    x = np.ones(shape, np.float32)
    Call("max_pool2d", x, 2, return_indices=True).check()
    Call("avg_pool2d", x, (4, 5)).check()
    Call("depthwise_conv2d", x, np.ones((3, 3, shape[3], 2), np.float32)).check()


@pytest.mark.parametrize("op", COMPUTES_ON)
def test_a_dtype_that_an_op_does_not_compute_on_is_named(op):
    for dtype in dtypes.MOVEMENT:
        if not takes(op, dtype):
            calls = one_call_per_op(lambda shape, dtype=dtype: np.zeros(shape, dtype))
            with raises_from(op, TypeError, "dtype"):
                next(call for call in calls if call.op == op).run()


def test_windows_that_overlap_each_other_are_read_correctly(isa):
    def make(shape):
        values = np.arange(sum(shape), dtype=np.float32)
        return np.lib.stride_tricks.as_strided(values, shape, [values.itemsize] * len(shape))

    for call in one_call_per_op(make):
        call.check()


def test_items_of_zero_bytes_can_be_moved(device):
    for call in one_call_per_op(lambda shape: np.zeros(shape, [])):
        if call.op not in COMPUTES_ON:
            call.check()


def test_a_record_with_one_swapped_field_comes_back_native(device):
    x = np.array([(1, 2), (3, 4)], [("a", ">i4"), ("b", "<i2")])
    Call("tile", x, 2).check()
    Call("concat", [x, x]).check()


def test_a_subclass_gives_a_plain_ndarray():
    class Tagged(np.ndarray):
        pass

    for call in one_call_per_op(lambda shape: np.ones(shape).view(Tagged)):
        call.check()


@pytest.mark.parametrize("dtype", [int, float])
def test_nested_lists_are_converted(dtype):
    def make(shape):
        return np.arange(math.prod(shape), dtype=dtype).reshape(shape)

    from_lists = one_call_per_op(lambda shape: make(shape).tolist())
    for call, from_arrays in zip(from_lists, one_call_per_op(make), strict=True):
        if takes(call.op, dtype):
            assert_result(call.run(), from_arrays.expected(), call.op)


def test_buffers_and_array_likes_are_converted():
    class ArrayLike:
        def __array__(self, dtype=None, copy=None):
            return np.array([3, 4], np.uint8)

    result = ok.concat([memoryview(b"\x01\x02"), ArrayLike()])
    assert_result(result, np.array([1, 2, 3, 4], np.uint8))


@pytest.mark.parametrize("op", READS_ONE_INPUT)
class TestRefusedInputs:
    @pytest.mark.parametrize(
        "x",
        [
            np.ma.array([1.0, 2.0], mask=[False, True]),
            np.array([1, None]),
            np.zeros(2, [("number", "f4"), ("pointer", "O")]),
            np.array(["a", "b"], np.dtypes.StringDType()),
            [1, None],
        ],
        ids=["masked", "object", "record-with-object", "variable-width-string", "list-of-objects"],
    )
    def test_masks_and_pointers_are_a_type_error(self, op, x):
        with raises_from(op, TypeError):
            READS_ONE_INPUT[op](x)

    def test_a_ragged_list_is_a_value_error(self, op):
        with raises_from(op, ValueError):
            READS_ONE_INPUT[op]([[1, 2], [3]])

    def test_a_tensor_on_a_foreign_device_is_refused(self, op):
        with raises_from(op, (TypeError, ValueError)):
            READS_ONE_INPUT[op](dlpack.CudaTensor(np.ones(2)))


def test_a_list_that_is_emptied_during_conversion_does_not_crash():
    code = """
        class Clearing:
            def __array__(self, dtype=None, copy=None):
                arrays.clear()
                return np.ones(3)

        for op in (ok.concat, ok.stack, ok.add_n):
            arrays = [np.ones(3), Clearing()] + [np.ones(3) for _ in range(50)]
            try:
                assert np.isin(op(arrays), [1, 2, 52]).all()
            except (ValueError, RuntimeError):
                pass
        print("survived")
    """
    assert output_of(code) == "survived"


@pytest.mark.parametrize("layout", [layouts.dense, layouts.backwards, layouts.transposed])
def test_bfloat16_arrives_through_dlpack(rng, layout):
    def make(shape):
        return dlpack.Bfloat16Tensor(layout(random_array(rng, shape, dtypes.BFLOAT16)))

    for call in one_call_per_op(make):
        call.check()


@pytest.mark.parametrize("producer", [dlpack.Tensor, dlpack.LegacyTensor])
@pytest.mark.parametrize("op", TAKES_ONE_INPUT)
def test_a_dlpack_tensor_is_released_after_the_call(op, producer):
    array = np.ones(2)
    watcher = weakref.ref(array)

    result = TAKES_ONE_INPUT[op](producer(array))
    del array

    assert result is not None
    assert watcher() is None


def test_bfloat16_without_ml_dtypes_names_the_missing_package():
    code = f"""
        import runpy, sys
        sys.modules["ml_dtypes"] = None
        tensor = runpy.run_path({dlpack.__file__!r})["Bfloat16Tensor"](np.zeros(3, np.uint16))
        try:
            ok.tile(tensor, 2)
        except TypeError as error:
            print(error)
    """
    message = output_of(code)
    assert message.startswith("tile")
    assert "ml_dtypes" in message
