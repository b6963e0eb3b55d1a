"""Averages with `dtype=`, and of nested mappings."""

import pickle
from types import MappingProxyType

import numpy as np
import pytest

import opkiln as ok
from support import dtypes
from support.checks import assert_identical, assert_result, raises_from


def listed(items, dtype=None):
    return ok.average(items, weights=[3, 1], dtype=dtype)


def streamed(items, dtype=None):
    return ok.average(iter(items), weights=[3, 1], dtype=dtype)


def merged(items, dtype=None):
    here, there = ok.RunningAverage(dtype=dtype), ok.RunningAverage(dtype=dtype)
    here.add(items[0], 3)
    there.add(items[1])
    here.merge(there)
    return here.result()


@pytest.fixture(params=[listed, streamed, merged])
def mean_of(request):
    """The mean of two items, with weights 3 and 1."""
    return request.param


@pytest.mark.parametrize("dtype", ["f2", dtypes.BFLOAT16, "f4", ">f8", "c8"], ids=str)
@pytest.mark.parametrize(
    "own", [("u1", "u1"), ("f2", "f8"), (">f4", "i8"), ("?", dtypes.BFLOAT16)], ids=str
)
def test_items_of_any_real_dtypes_give_the_one_asked_for(mean_of, own, dtype):
    result = mean_of([np.array([1, 0], own[0]), np.array([2, 7], own[1])], dtype)
    assert_result(result, np.array([1.25, 1.75], np.dtype(dtype).newbyteorder("=")))


def test_a_wider_dtype_is_summed_in(mean_of):
    result = mean_of([np.float32([1]), np.float32([2**-30])], "f8")
    assert_result(result, np.array([0.75 + 2**-32]))


def test_a_half_dtype_is_rounded_to_once(mean_of):
    # Each item alone is beyond float16.
    assert_result(mean_of([np.float32([1e5]), np.float32([-2.9e5])], "f2"), np.float16([2500]))


def test_integers_of_two_dtypes_are_rounded_and_clipped(mean_of):
    result = mean_of([np.int64([1, 1000, 200]), np.int16([4, 1000, -200])], "i1")
    assert_result(result, np.int8([2, 127, 100]))


def test_every_entry_gets_the_dtype(mean_of):
    result = mean_of([{"w": np.float16(1), "steps": 10}, {"w": np.float32(3), "steps": 11}], "f4")
    assert_result(list(result.values()), [np.array(1.5, "f4"), np.array(10.25, "f4")])


@pytest.mark.parametrize(("own", "dtype"), [("f4", "i8"), ("c8", "f8"), ("i1", "u8"), ("u1", "?")])
def test_a_dtype_of_a_lower_kind_is_refused(own, dtype):
    with raises_from("average", TypeError, "items[0]['w']", np.dtype(own), np.dtype(dtype)):
        ok.average([{"w": np.ones(1, own)}], dtype=dtype)


@pytest.mark.parametrize("dtype", ["U3", object, "nonsense", 3])
def test_a_dtype_that_has_no_mean_is_refused_at_once(dtype):
    with raises_from("RunningAverage", TypeError, "dtype"):
        ok.RunningAverage(dtype=dtype)


def test_a_pickle_keeps_the_dtype():
    mean = pickle.loads(pickle.dumps(ok.RunningAverage(dtype="f4")))
    mean.add([1, 2])
    assert_result(mean.result(), np.float32([1, 2]))


def test_averages_with_other_dtypes_are_not_merged():
    other = ok.RunningAverage()
    other.add(np.float32([1]))
    with raises_from("RunningAverage.merge", TypeError, "dtype=None", "dtype=float64"):
        ok.RunningAverage(dtype="f8").merge(other)


def test_a_device_converts_its_own_arrays(mean_of, accelerator):
    items = [
        ok.asarray([1, 0], "u1", device=accelerator),
        ok.asarray([2, 7], "f2", device=accelerator),
    ]

    result = mean_of(items, "f4")

    assert result.device == accelerator
    assert_identical(ok.to_numpy(result), np.float32([1.25, 1.75]))
    assert_identical(ok.to_numpy(listed(items, "f2")), np.float16([1.25, 1.75]))


def tree(value, mapping=dict):
    inner = mapping({"w": np.float32([value]), "none": {}, 0: {"steps": int(value)}})
    return {"fc": inner, ("fc", "w"): -value}  # A tuple is a key like any other.


@pytest.mark.parametrize("mapping", [dict, MappingProxyType])
def test_nested_mappings_give_dicts_of_the_same_form(mean_of, mapping):
    result = mean_of([tree(1.0, mapping), tree(5.0, mapping)])

    assert repr(result) == repr(
        {
            "fc": {"w": np.float32([2]), "none": {}, 0: {"steps": np.array(2)}},
            ("fc", "w"): np.array(-2.0),
        }
    )


def test_nested_dicts_in_a_list_take_one_pass():
    flat = ok.explain(ok.average, [{"w": np.ones(9)}] * 5)
    assert ok.explain(ok.average, [{"fc": {"w": np.ones(9)}}] * 5) == flat


@pytest.mark.parametrize(
    ("inner", "error", "mention"),
    [
        ({"w": [1.0, 2.0]}, ValueError, "items[1]['fc']['w'] has shape (2,)"),
        ({"v": [1.0]}, ValueError, "lacks ['fc']['w'], and adds ['fc']['v']"),
        ({"w": [1.0], "v": {}}, ValueError, "adds ['fc']['v']"),
        ({}, ValueError, "lacks ['fc']['w']"),
        ({"w": {}}, TypeError, "items[1]['fc']['w'] is a mapping but items[0]['fc']['w'] is an"),
        ([1.0], TypeError, "items[1]['fc'] is an array but items[0]['fc'] is a mapping"),
    ],
)
def test_a_difference_is_named_by_its_path(inner, error, mention):
    with raises_from("average", error, mention):
        ok.average([{"fc": {"w": [1.0]}}, {"fc": inner}])


def test_a_mapping_that_holds_itself_is_refused():
    item = {}
    item["a"] = item["b"] = item
    with raises_from("average", ValueError, "items[0]", "holds itself"):
        ok.average([item])
