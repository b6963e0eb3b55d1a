"""raw_ops: TensorFlow's names, keywords and strict rules."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

from opkiln import raw_ops
from specs import SPECS
from support import devices, dtypes, layouts
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize("dtype", dtypes.MOVEMENT, ids=str)
def test_movement_ops_take_every_dtype(device, rng, dtype):
    a, b = random_array(rng, (5, 3), dtype), random_array(rng, (5, 2), dtype)
    x, y = devices.placed(a), devices.placed(b)

    for result, expected in [
        (raw_ops.Concat(concat_dim=1, values=[x, y]), np.concatenate([a, b], 1)),
        (raw_ops.ConcatV2(values=[x, y], axis=-1), np.concatenate([a, b], 1)),
        (raw_ops.ZerosLike(x=x), np.zeros_like(a)),
        (raw_ops.Tile(input=x, multiples=[2, 3]), np.tile(a, (2, 3))),
    ]:
        assert_result(devices.fetched(result), expected)
    assert_identical(devices.fetched(raw_ops.Const(value=x, dtype=dtype)), a)


@pytest.mark.parametrize("dtype", dtypes.MOVEMENT, ids=str)
def test_fill_takes_every_dtype(rng, dtype):
    value = random_array(rng, (), dtype)
    assert_result(raw_ops.Fill(dims=[2, 3], value=value), np.full((2, 3), value))


@pytest.mark.arithmetic
@pytest.mark.parametrize("dtype", dtypes.ARITHMETIC, ids=str)
@pytest.mark.parametrize("count", [1, 2, 9, 20])
def test_addn_adds_left_to_right_at_any_count(device, rng, dtype, count):
    inputs = list(random_array(rng, (count, 67), dtype))
    result = raw_ops.AddN(inputs=[devices.placed(x) for x in inputs])
    assert_result(devices.fetched(result), SPECS["add_n"].expected(inputs))


@pytest.mark.parametrize("layout", layouts.ALL)
def test_a_layout_does_not_count_as_another_dtype(rng, layout):
    inputs = [layout(random_array(rng, X.shape, X.dtype)), X]
    assert_result(raw_ops.AddN(inputs=inputs), SPECS["add_n"].expected(inputs))
    assert_result(raw_ops.ConcatV2(values=inputs, axis=0), SPECS["concat"].expected(inputs))


def test_axes_and_sizes_may_be_arrays():
    sizes = np.array([2, 1], np.int32)
    assert raw_ops.ConcatV2(values=[X, X], axis=np.array(1, np.int32)).shape == (2, 6)
    assert raw_ops.Tile(input=X, multiples=sizes).shape == (4, 3)
    assert raw_ops.Fill(dims=sizes, value=1).shape == (2, 1)


def test_lists_and_scalars_take_the_dtype_of_the_arrays_beside_them():
    joined = raw_ops.ConcatV2(values=[[1, 2], np.array([0.5], np.float16)], axis=0)
    assert_result(joined, np.array([1, 2, 0.5], np.float16))
    assert_result(raw_ops.AddN(inputs=[np.array(1, np.int8), 2]), np.int8(3))


def test_lists_and_scalars_on_their_own_convert_as_in_numpy():
    assert_result(raw_ops.ConcatV2(values=[[1], [2]], axis=0), np.array([1, 2]))
    assert_result(raw_ops.Fill(dims=[2], value=1.5), np.array([1.5, 1.5]))


def test_const_converts_and_can_never_be_written():
    result = raw_ops.Const(value=[1, 2], dtype=np.float32)
    assert_identical(result, np.array([1, 2], np.float32))
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.flags.writeable = True


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [(list, "i4"), (lambda s: np.array(s, "i4"), "i4"), (lambda s: np.array(s, "i8"), "i8")],
)
def test_concat_offset_gives_vectors_as_wide_as_its_shapes(convert, dtype):
    shapes = [convert(shape) for shape in ([2, 2, 7], [2, 3, 7], [2, 5, 7])]
    expected = list(np.array([[0, 0, 0], [0, 2, 0], [0, 5, 0]], dtype))
    assert_result(raw_ops.ConcatOffset(concat_dim=1, shape=shapes), expected)


def test_concat_offset_widens_rather_than_wraps():
    offsets = raw_ops.ConcatOffset(concat_dim=0, shape=[np.array([2**31 - 1], np.int32)] * 3)
    assert_result(offsets, list(np.array([[0], [2**31 - 1], [4294967294]], np.int64)))


@pytest.mark.parametrize(
    ("op", "arguments", "error"),
    [
        ("Concat", {"concat_dim": 0, "values": [X]}, ValueError),
        ("Concat", {"concat_dim": 0, "values": [X, X.astype("f8")]}, TypeError),
        ("Concat", {"concat_dim": 2, "values": [X, X]}, AxisError),
        ("ConcatV2", {"values": [], "axis": 0}, ValueError),
        ("ConcatV2", {"values": [X], "axis": 0}, ValueError),
        ("ConcatV2", {"values": [X, X.T], "axis": 0}, ValueError),
        ("ConcatV2", {"values": [X, X.astype("f2")], "axis": 0}, TypeError),
        ("ConcatV2", {"values": [np.ones(1, "i4"), [0.5]], "axis": 0}, TypeError),
        ("ConcatV2", {"values": [X, X], "axis": None}, TypeError),
        ("ConcatV2", {"values": [X, X], "axis": 2**32}, AxisError),
        ("ConcatOffset", {"concat_dim": 0, "shape": [[2, 3]]}, ValueError),
        ("ConcatOffset", {"concat_dim": 0, "shape": [[2, 3], [2, 4]]}, ValueError),
        ("ConcatOffset", {"concat_dim": 0, "shape": [[2], [-1]]}, ValueError),
        ("Const", {"value": [1], "dtype": object}, TypeError),
        ("Fill", {"dims": [2, 3], "value": [1, 2, 3]}, ValueError),
        ("Fill", {"dims": [-1], "value": 1}, ValueError),
        ("Fill", {"dims": [2**32, 2**32], "value": 1.0}, ValueError),
        ("ZerosLike", {"x": np.array([None])}, TypeError),
        ("AddN", {"inputs": []}, ValueError),
        ("AddN", {"inputs": [X, X[0]]}, ValueError),
        ("AddN", {"inputs": [X, X.astype("f8")]}, TypeError),
        ("Tile", {"input": X, "multiples": [2]}, ValueError),
        ("Tile", {"input": X, "multiples": [2, 2, 2]}, ValueError),
        ("Tile", {"input": X, "multiples": [2, -1]}, ValueError),
        ("Tile", {"input": np.ones(4), "multiples": [2**62]}, ValueError),
    ],
)
def test_strict_rules_are_enforced_under_the_raw_name(op, arguments, error):
    with raises_from(op, error):
        getattr(raw_ops, op)(**arguments)
