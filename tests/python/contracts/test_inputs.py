"""What every op takes as input, and what it refuses."""

import itertools
import math
import weakref

import numpy as np
import pytest

import opkiln as ok
from specs import SPECS, ops_where
from specs.spec import Maker
from support import dlpack, dtypes, layouts
from support.calls import Call, example, examples
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array
from support.processes import output_of


@pytest.mark.parametrize("dtype", dtypes.MOVEMENT, ids=str)
def test_every_op_reads_every_layout_and_leaves_it_unchanged(isa, dtype):
    inputs = []
    for seed, layout in enumerate(layouts.available_for(dtype)):

        def convert(values, layout=layout):
            x = layout(values)
            inputs.append((x, layouts.values_of(x)))
            return x

        for call in examples(Maker(dtype, convert=convert, seed=seed)):
            call.check()

    for x, before in inputs:
        assert_identical(layouts.values_of(x), before)


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.empty_samples(Maker(spec.usual_dtype))))
def test_an_axis_of_length_zero_gives_an_empty_result(device, op):
    for args in SPECS[op].empty_samples(Maker(SPECS[op].usual_dtype)):
        Call.of(op, args).check()


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.computes))
def test_a_dtype_that_an_op_does_not_compute_on_is_named(op):
    for dtype in dtypes.MOVEMENT:
        if not SPECS[op].takes(dtype):
            with raises_from(op, TypeError, "dtype"):
                example(op, Maker(dtype)).run()


def test_windows_that_overlap_each_other_are_read_correctly(isa):
    def make(shape):
        values = np.arange(sum(shape), dtype=np.float32)
        return np.lib.stride_tricks.as_strided(values, shape, [values.itemsize] * len(shape))

    for call in examples(Maker("f4", values=make)):
        call.check()


def test_items_of_zero_bytes_can_be_moved(device):
    for call in examples(Maker([], values=lambda shape: np.zeros(shape, []))):
        call.check()


def test_a_record_with_one_swapped_field_comes_back_native(device):
    x = np.array([(1, 2), (3, 4)], [("a", ">i4"), ("b", "<i2")])
    Call("tile", x, 2).check()
    Call("concat", [x, x]).check()


def test_a_subclass_gives_a_plain_ndarray():
    class Tagged(np.ndarray):
        pass

    for call in examples(Maker("f8", values=np.ones, convert=lambda x: x.view(Tagged))):
        call.check()


@pytest.mark.parametrize("dtype", [int, float])
def test_nested_lists_are_converted(dtype):
    def values(shape):
        return np.arange(math.prod(shape), dtype=dtype).reshape(shape)

    from_lists = examples(Maker(dtype, values=values, convert=np.ndarray.tolist))
    for call, from_arrays in zip(from_lists, examples(Maker(dtype, values=values)), strict=True):
        assert_result(call.run(), from_arrays.expected(), call.op)


def test_buffers_and_array_likes_are_converted():
    class ArrayLike:
        def __array__(self, dtype=None, copy=None):
            return np.array([3, 4], np.uint8)

    result = ok.concat([memoryview(b"\x01\x02"), ArrayLike()])
    assert_result(result, np.array([1, 2, 3, 4], np.uint8))


def reads_arrays(spec):
    made = []
    spec.example(Maker(spec.usual_dtype, convert=made.append))
    return bool(made)


def calls_with(op, wrong):
    """Yield the example of `op` with `wrong` for all of its arrays, and for each one alone."""
    made = []
    example(op, Maker(SPECS[op].usual_dtype, convert=made.append))
    for places in [range(len(made)), *([place] for place in range(len(made)))]:
        turns = itertools.count()

        def convert(x, places=places, turns=turns):
            return wrong if next(turns) in places else x

        yield example(op, Maker(SPECS[op].usual_dtype, convert=convert))

    # Python's scalars take another way through promotion.
    if SPECS[op].promotes and len(made) > 1:
        given = itertools.chain([2], itertools.repeat(wrong))
        yield example(op, Maker(SPECS[op].usual_dtype, values=lambda _: next(given)))


@pytest.mark.parametrize("op", ops_where(reads_arrays))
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
        for call in calls_with(op, x):
            with raises_from(op, TypeError):
                call.run()

    def test_a_ragged_list_is_a_value_error(self, op):
        for call in calls_with(op, [[1, 2], [3]]):
            with raises_from(op, ValueError):
                call.run()

    def test_a_tensor_on_a_foreign_device_is_refused(self, op):
        for call in calls_with(op, dlpack.CudaTensor(np.ones(2))):
            with raises_from(op, (TypeError, ValueError)):
                call.run()


@pytest.mark.parametrize("wrong", [{}, None, object(), {1}], ids=lambda x: type(x).__name__)
def test_what_is_no_array_is_named_by_its_type(wrong):
    for op, call in [("exp", lambda: ok.exp(wrong)), ("concat", lambda: ok.concat([[1], wrong]))]:
        with raises_from(op, TypeError, "None" if wrong is None else type(wrong).__name__) as info:
            call()
        assert "pointers" not in str(info.value)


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

    for call in examples(Maker(dtypes.BFLOAT16, values=make)):
        call.check()


@pytest.mark.parametrize("producer", [dlpack.Tensor, dlpack.LegacyTensor])
@pytest.mark.parametrize(
    "op", ops_where(lambda spec: reads_arrays(spec) and spec.returns != "a view")
)
def test_a_dlpack_tensor_is_released_after_the_call(op, producer):
    watchers = []

    def convert(array):
        watchers.append(weakref.ref(array))
        return producer(array)

    result = example(op, Maker(SPECS[op].usual_dtype, convert=convert)).run()

    assert result is not None
    assert {watcher() is None for watcher in watchers} == {True}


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
