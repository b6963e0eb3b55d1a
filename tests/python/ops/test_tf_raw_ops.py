"""opkiln.tf.raw_ops against a table of TensorFlow's results, and the table against TensorFlow.

A call is source text, in which `tensor` makes a tensor. The quick tests have NumPy stand in for it.
An outcome is a dtype and values, or "refused". TensorFlow's strings have the dtype "object".
"""

import importlib
import re
from types import SimpleNamespace

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array
from support.odd_objects import tensorflow_dtype
from support.processes import output_of

REFUSED = "refused"
# Each call with the outcome that both give.
SAME = {
    "ConcatV2(values=[np.ones((1, 2), 'f4'), Fill(dims=[1, 2], value=0.0)], axis=0)": (
        "float32 [[1.0, 1.0], [0.0, 0.0]]"
    ),
    "ConcatV2(values=[[1, 2], [3]], axis=0)": "int32 [1, 2, 3]",
    "ConcatV2(values=([1.5], (2,)), axis=-1, name='join')": "float32 [1.5, 2.0]",
    "ConcatV2(values=[[1], [2.5]], axis=0)": REFUSED,
    "ConcatV2(values=[[2**40], [1]], axis=0)": "int64 [1099511627776, 1]",
    "ConcatV2(values=[[], [1]], axis=0)": "float32 [1.0]",
    "ConcatV2(values=[[1], []], axis=0)": "int32 [1]",
    "ConcatV2(values=[[], []], axis=0)": "float32 []",
    "ConcatV2(values=[[True], [False]], axis=0)": "bool [True, False]",
    "ConcatV2(values=[[1j], [2]], axis=0)": "complex128 [1j, (2+0j)]",
    "ConcatV2(values=[[[1], [2]], [[3], [4]]], axis=1)": "int32 [[1, 3], [2, 4]]",
    "ConcatV2(values=[range(2), range(3)], axis=0)": "int32 [0, 1, 0, 1, 2]",
    "ConcatV2(values=[range(2), [7]], axis=0)": "int32 [0, 1, 7]",
    "ConcatV2(values=[tensor([1.5], 'float32'), range(2)], axis=0)": "float32 [1.5, 0.0, 1.0]",
    "ConcatV2(values=[[1], tensor([2], 'float16')], axis=0)": "float16 [1.0, 2.0]",
    "ConcatV2(values=[[0.1], tensor([2], 'float64')], axis=0)": "float64 [0.1, 2.0]",
    "ConcatV2(values=[tensor([2], 'float64'), [1e40]], axis=0)": "float64 [2.0, 1e+40]",
    "ConcatV2(values=[tensor([2], 'int64'), [1]], axis=0)": "int64 [2, 1]",
    "ConcatV2(values=[np.int8([2]), [1]], axis=0)": "int8 [2, 1]",
    "ConcatV2(values=[tensor([1], 'int32'), [1.0]], axis=0)": REFUSED,
    "ConcatV2(values=[tensor([1], 'int32'), [True]], axis=0)": "int32 [1, 1]",
    "ConcatV2(values=[tensor([1], 'float32'), [True]], axis=0)": "float32 [1.0, 1.0]",
    "ConcatV2(values=[tensor([True]), [1]], axis=0)": REFUSED,
    "ConcatV2(values=[tensor([1], 'int32'), tensor([1], 'int64')], axis=0)": REFUSED,
    "ConcatV2(values=[[[1.5, 2]], [[tensor(3, 'float32'), 4]]], axis=0)": (
        "float32 [[1.5, 2.0], [3.0, 4.0]]"
    ),
    "ConcatV2(values=[1, 2], axis=0)": REFUSED,
    "ConcatV2(values=[[1]], axis=0)": REFUSED,
    "ConcatV2(values=[], axis=0)": REFUSED,
    "ConcatV2(values=[[1], [[2]]], axis=0)": REFUSED,
    "ConcatV2(values=[[1], [2]], axis=1)": REFUSED,
    "ConcatV2(values=[[1], [2]], axis=[0])": "int32 [1, 2]",
    "ConcatV2(values=[[1], [2]], axis=[0, 0])": REFUSED,
    "ConcatV2(values=[[1], [2]], axis=np.array([0]))": "int32 [1, 2]",
    "ConcatV2(values=[[1], [2]], axis=tensor(0, 'int64'))": "int32 [1, 2]",
    "ConcatV2(values=[[1], [2]], axis=tensor([0], 'int32'))": "int32 [1, 2]",
    "ConcatV2(values=[[1], [2]], axis=0.0)": REFUSED,
    "ConcatV2(values=[[1], [2]], axis=None)": REFUSED,
    "ConcatV2(values=np.ones((2, 2)), axis=0)": REFUSED,
    "ConcatV2(values=[np.ones((0, 3)), np.ones((2, 2))], axis=0)": REFUSED,
    "ConcatV2(values=[tensor([b'a', b'bc'], 'string'), ['def']], axis=0)": (
        "object [b'a', b'bc', b'def']"
    ),
    "ConcatV2(values=[['é'], tensor([b'\\0'], 'string')], axis=0)": (
        "object [b'\\xc3\\xa9', b'\\x00']"
    ),
    "ConcatV2(values=[tensor([b'a'], 'string'), []], axis=0)": "object [b'a']",
    "ConcatV2(values=[tensor([b'a'], 'string'), [1]], axis=0)": REFUSED,
    "ConcatV2(values=[[b'a\\0'], ['é']], axis=0)": "object [b'a\\x00', b'\\xc3\\xa9']",
    "ConcatV2(values=[np.array(['a']), np.array([b'bc'], object)], axis=0)": "object [b'a', b'bc']",
    "ConcatV2(values=[['a'], [1]], axis=0)": REFUSED,
    "Concat(concat_dim=0, values=[[1.5], [2]])": "float32 [1.5, 2.0]",
    "Concat(concat_dim=[0], values=[[1], [2]])": "int32 [1, 2]",
    "Concat(concat_dim=np.int64(-1), values=[[[1]], [[2]]], name='join')": "int32 [[1, 2]]",
    "Concat(concat_dim=-2, values=[[1], [2]])": REFUSED,
    "Concat(concat_dim=1, values=[tensor([[b'a']], 'string'), [['b', 'cd']]])": (
        "object [[b'a', b'b', b'cd']]"
    ),
    "ConcatOffset(concat_dim=0, shape=[[1, 2], [3, 2]], name='at')": "int32 [[0, 0], [1, 0]]",
    "ConcatOffset(concat_dim=-1, shape=[np.array([1, 2]), np.array([1, 2])])": (
        "int32 [[0, 0], [0, 2]]"
    ),
    "ConcatOffset(concat_dim=0, shape=[[1, 2], np.array([1, 2])])": "int32 [[0, 0], [1, 0]]",
    "ConcatOffset(concat_dim=0, shape=[tensor([4], 'int32'), [1]])": "int32 [[0], [4]]",
    "ConcatOffset(concat_dim=0, shape=[[2**40], [1]])": "int64 [[0], [1099511627776]]",
    "ConcatOffset(concat_dim=0, shape=[[1, 2], [1, 3]])": REFUSED,
    "ConcatOffset(concat_dim=0, shape=[[1, 2]])": REFUSED,
    "ConcatOffset(concat_dim=2, shape=[[1, 2], [1, 2]])": REFUSED,
    "Fill(dims=[2], value=1)": "int32 [1, 1]",
    "Fill(dims=[2], value=0.1, name='tenth')": "float32 [0.10000000149011612, 0.10000000149011612]",
    "Tile(input=[-0.0], multiples=[2])": "float32 [-0.0, -0.0]",
    "Fill(dims=[2], value=True)": "bool [True, True]",
    "Fill(dims=[2], value=1j)": "complex128 [1j, 1j]",
    "Fill(dims=[2], value=-(2**31))": "int32 [-2147483648, -2147483648]",
    "Fill(dims=[2], value=2**31)": "int64 [2147483648, 2147483648]",
    "Fill(dims=[2], value=2**63)": REFUSED,
    "Fill(dims=[2], value=2**64)": REFUSED,
    "Fill(dims=[2], value=1e40)": REFUSED,
    "Fill(dims=[2], value=1e-60)": "float32 [0.0, 0.0]",
    "Fill(dims=[2], value=float('inf'))": "float32 [inf, inf]",
    "Fill(dims=[2], value=float('nan'))": "float32 [nan, nan]",
    "Fill(dims=[2], value=np.float64(0.1))": "float64 [0.1, 0.1]",
    "Fill(dims=[2], value=np.int64(1))": "int64 [1, 1]",
    "Fill(dims=[2], value=np.uint8(1))": "uint8 [1, 1]",
    "Fill(dims=[2], value=tensor(1, 'float16'))": "float16 [1.0, 1.0]",
    "Fill(dims=[2], value=tensor(b'a\\0', 'string'))": "object [b'a\\x00', b'a\\x00']",
    "Fill(dims=[], value=tensor(b'a', 'string'))": "object b'a'",
    "Fill(dims=[2], value=[1])": "int32 [1, 1]",
    "Fill(dims=[2], value=np.ones(1))": "float64 [1.0, 1.0]",
    "Fill(dims=[2], value=[[1]])": REFUSED,
    "Fill(dims=[2], value=[1, 2])": REFUSED,
    "Fill(dims=[2], value=None)": REFUSED,
    "Fill(dims=2, value=1)": "int32 [1, 1]",
    "Fill(dims=[], value=1)": "int32 1",
    "Fill(dims=[0, 2], value=1.0)": "float32 []",
    "Fill(dims=[-1], value=1)": REFUSED,
    "Fill(dims=[2.0], value=1)": REFUSED,
    "Fill(dims=[[2]], value=1)": REFUSED,
    "Fill(dims=[tensor(2, 'int32'), 1], value=1)": "int32 [[1], [1]]",
    "Fill(dims=tensor([1, 2], 'int64'), value=1)": "int32 [[1, 1]]",
    "Fill(dims=np.uint8([2]), value=1)": "int32 [1, 1]",
    "Fill(dims=range(1, 3), value=1)": "int32 [[1, 1]]",
    "ZerosLike(x=1)": "int32 0",
    "ZerosLike(x=[1, 2.5], name='zeros')": "float32 [0.0, 0.0]",
    "ZerosLike(x=[[True]])": "bool [[False]]",
    "ZerosLike(x=[1, 2**40])": "int64 [0, 0]",
    "ZerosLike(x=[2**63, 1])": REFUSED,
    "ZerosLike(x=[1, 'a'])": REFUSED,
    "ZerosLike(x=[])": "float32 []",
    "ZerosLike(x=range(3))": "int32 [0, 0, 0]",
    "ZerosLike(x=[np.float64(1), 2.0])": "float64 [0.0, 0.0]",
    "ZerosLike(x=[np.float16(1), 2.0])": "float16 [0.0, 0.0]",
    "ZerosLike(x=[np.ones(2, 'f4'), [1.0, 2]])": "float32 [[0.0, 0.0], [0.0, 0.0]]",
    "ZerosLike(x=[np.ones(1), np.ones(1)])": "float64 [[0.0], [0.0]]",
    "ZerosLike(x=[tensor(1, 'float32'), 2])": "float32 [0.0, 0.0]",
    "ZerosLike(x=np.ones(1, '>f4'))": "float32 [0.0]",
    "ZerosLike(x=tensor([[b'a']], 'string'))": "object [[b'']]",
    "ZerosLike(x=None)": REFUSED,
    "ZerosLike(x=[[1], [1, 2]])": REFUSED,
    "AddN(inputs=[1, 2], name='sum')": "int32 3",
    "AddN(inputs=[2.5, 1])": "float32 3.5",
    "AddN(inputs=[1, 2.5])": REFUSED,
    "AddN(inputs=[[0.1], [0.2], [0.3]])": "float32 [0.6000000238418579]",
    "AddN(inputs=[[1, 2]])": "int32 [1, 2]",
    "AddN(inputs=[2**31 - 1, 1])": "int32 -2147483648",
    "AddN(inputs=[1j, 2.0])": "complex128 (2+1j)",
    "AddN(inputs=[np.uint8([200]), [100]])": "uint8 [44]",
    "AddN(inputs=[[0.1], tensor([0.2], 'float64')])": "float64 [0.30000000000000004]",
    "AddN(inputs=[np.ones(2, 'f4'), ZerosLike(x=[1.0, 2.0])])": "float32 [1.0, 1.0]",
    "AddN(inputs=[[1], [1, 2]])": REFUSED,
    "AddN(inputs=[[True], [True]])": REFUSED,
    "AddN(inputs=[['a'], ['b']])": REFUSED,
    "AddN(inputs=[tensor([b'a'], 'string')])": REFUSED,
    "AddN(inputs=[])": REFUSED,
    "Tile(input=[1, 2], multiples=[2], name='twice')": "int32 [1, 2, 1, 2]",
    "Tile(input=[[0.5]], multiples=(2, 1))": "float32 [[0.5], [0.5]]",
    "Tile(input=1, multiples=[])": "int32 1",
    "Tile(input=[1], multiples=[0])": "int32 []",
    "Tile(input=[1], multiples=tensor([2], 'int64'))": "int32 [1, 1]",
    "Tile(input=np.ones(1), multiples=np.array([2]))": "float64 [1.0, 1.0]",
    "Tile(input=tensor([b'a', b'bc'], 'string'), multiples=[2])": (
        "object [b'a', b'bc', b'a', b'bc']"
    ),
    "Tile(input=tensor(b'a', 'string'), multiples=[])": "object b'a'",
    "Tile(input=[1], multiples=2)": REFUSED,
    "Tile(input=[1], multiples=[-1])": REFUSED,
    "Tile(input=[1], multiples=[1, 1])": REFUSED,
}
# Each difference that docs/api.md lists: a call, TensorFlow's outcome, and ours.
DIFFERENT = {
    "ConcatV2(values=[[tensor(b'a', 'string'), 'b'], ['c']], axis=0)": (
        "object [b'a', b'b', b'c']",
        REFUSED,
    ),
    "ConcatV2(values=[['a', 'bc'], ['def']], axis=0)": (
        "object [b'a', b'bc', b'def']",
        "<U3 ['a', 'bc', 'def']",
    ),
    "Fill(dims=[1], value='é')": ("object [b'\\xc3\\xa9']", "<U1 ['é']"),
    "Tile(input=[b'a\\0'], multiples=[1])": ("object [b'a\\x00']", "|S2 [b'a']"),
    "ConcatV2(values=[np.float32([1]), np.float64([2])], axis=0)": ("float32 [1.0, 2.0]", REFUSED),
    "ConcatV2(values=[[1], np.float32([2.5])], axis=0)": ("int32 [1, 2]", "float32 [1.0, 2.5]"),
    "ZerosLike(x=[np.int64(1), 2])": ("int32 [0, 0]", "int64 [0, 0]"),
    "ZerosLike(x=[2.0, np.float64(1)])": ("float32 [0.0, 0.0]", "float64 [0.0, 0.0]"),
    "ConcatV2(values=[[1], [2**40]], axis=0)": ("int32 [1, 0]", REFUSED),
    "ConcatV2(values=[tensor([1], 'uint8'), [300]], axis=0)": ("uint8 [1, 44]", REFUSED),
    "ConcatOffset(concat_dim=0, shape=[[2**31 - 1]] * 3)": (
        "int32 [[0], [2147483647], [-2]]",
        "int64 [[0], [2147483647], [4294967294]]",
    ),
    "ConcatOffset(concat_dim=0, shape=[[-1], [2]])": ("int32 [[0], [-1]]", REFUSED),
    "ConcatV2(values=[[1], [2]], axis=False)": ("int32 [1, 2]", REFUSED),
    "ZerosLike(x=1, name=3)": ("int32 0", REFUSED),
    "ZerosLike(x=[True, 2])": (REFUSED, "int32 [0, 0]"),
    "ZerosLike(x=[1, 1j])": (REFUSED, "complex128 [0j, 0j]"),
    "ZerosLike(x=np.zeros(1, 'm8[ns]'))": (REFUSED, "timedelta64[ns] [0]"),
    "AddN(inputs=[np.float16(2048), np.float16(1), np.float16(1)])": (
        "float16 2048.0",
        "float16 2050.0",
    ),
    "AddN(inputs=[2.0**24, *[0.0] * 7, 0.0, 0.0, 1.0, 1.0])": (
        "float32 16777218.0",
        "float32 16777216.0",
    ),
    "Const(value=[1, 2], dtype='float32')": (REFUSED, "float32 [1.0, 2.0]"),
}


def fake_tensor(value, dtype=None):
    if dtype != "string":
        return np.array(value, dtype)
    strings = np.array(value, object)
    return SimpleNamespace(dtype=tensorflow_dtype("string"), numpy=lambda: strings[()])


def outcome(call, module, tensor, errors=(TypeError, ValueError, OverflowError)):
    names = {name: getattr(module, name) for name in ok.raw_ops.__all__}
    try:
        result = np.asarray(eval(call, {"np": np, "tensor": tensor, **names}))
    except errors as error:
        if module is ok.tf.raw_ops:
            assert re.match(r"\w+", call)[0] == str(error).partition(":")[0]
        return REFUSED
    return f"{result.dtype} {result.tolist()}"


@pytest.fixture
def tf():
    return importlib.import_module("tensorflow")


@pytest.mark.parametrize("call", [*SAME, *DIFFERENT])
def test_a_call_has_its_pinned_outcome(call):
    expected = SAME[call] if call in SAME else DIFFERENT[call][1]
    assert outcome(call, ok.tf.raw_ops, fake_tensor) == expected


@pytest.mark.long
@pytest.mark.parametrize("call", [*SAME, *DIFFERENT])
def test_the_table_holds_with_real_tensorflow(tf, call):
    theirs, ours = (SAME[call], SAME[call]) if call in SAME else DIFFERENT[call]
    errors = TypeError, ValueError, tf.errors.OpError

    assert outcome(call, tf.raw_ops, tf.constant, errors) == theirs
    assert outcome(call, ok.tf.raw_ops, tf.constant) == ours


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "O"])
def test_random_calls_on_tensors_match_tensorflow(tf, rng, dtype):
    def tensor(shape):
        if dtype != "O":
            return tf.constant(random_array(rng, tuple(shape), dtype))
        strings = [
            rng.bytes(n) + b"\0" * (n % 2) for n in rng.integers(0, 5, np.prod(shape, dtype=int))
        ]
        return tf.constant(np.array(strings, object).reshape(shape), tf.string)

    for _ in range(10):
        shape = rng.integers(0, 4, rng.integers(1, 5)).tolist()
        axis = int(rng.integers(-len(shape), len(shape)))
        shapes = [list(shape) for _ in range(rng.integers(2, 5))]
        for other in shapes:
            other[axis] = int(rng.integers(0, 4))
        for op, arguments in {
            "Concat": {"concat_dim": axis, "values": list(map(tensor, shapes))},
            "ConcatV2": {"values": list(map(tensor, shapes)), "axis": axis},
            "ConcatOffset": {"concat_dim": axis, "shape": shapes},
            "Fill": {"dims": shape, "value": tensor([])},
            "ZerosLike": {"x": tensor(shape)},
            "Tile": {"input": tensor(shape), "multiples": rng.integers(0, 3, len(shape))},
        }.items():
            theirs = np.asarray(getattr(tf.raw_ops, op)(**arguments))
            ours = np.asarray(getattr(ok.tf.raw_ops, op)(**arguments))
            if theirs.dtype == object:
                assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist()), op
            else:
                assert_identical(ours, theirs, op)


@pytest.fixture(params=["raw_ops", "tf.raw_ops"])
def module(request):
    return importlib.import_module(f"opkiln.{request.param}")


def test_name_is_taken_by_keyword_or_position_and_must_be_text(module):
    assert module.Fill([1], True, "a").tolist() == [True]
    assert module.ZerosLike(x=[True], name="scope/b").tolist() == [False]
    with raises_from("Fill", TypeError, "name is 3"):
        module.Fill([1], True, 3)


@pytest.mark.parametrize("kind", "SU")
def test_strings_of_unequal_length_are_joined_whole(module, kind):
    pieces = [np.array(["a", "bc"], kind), np.array(["def"], kind)]
    expected = np.array(["a", "bc", "def"], kind)

    assert_result(module.ConcatV2(pieces, 0), expected)
    assert_result(module.ConcatV2([x.tolist() for x in pieces], 0), expected)
    assert_result(module.Concat(0, [pieces[0], [], pieces[1].tolist()]), expected)


def test_string_tensors_keep_every_byte_through_a_chain_of_ops(module):
    joined = module.ConcatV2([fake_tensor([b"a\0"], "string"), [b"\0"], ["é"]], 0)
    assert module.Tile(joined, [2]).tolist() == [b"a\0", b"\0", b"\xc3\xa9"] * 2


def test_const_makes_strings_that_can_never_be_written(module):
    result = module.Const(["é", b"a\0"], tensorflow_dtype("string"))

    assert result.tolist() == module.Const(result, None).tolist() == [b"\xc3\xa9", b"a\0"]
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.flags.writeable = True


def test_const_without_a_dtype_has_tensorflows():
    assert_identical(ok.tf.raw_ops.Const([1.5], None), np.float32([1.5]))
    assert_identical(ok.tf.raw_ops.Const([0.1], "float64"), np.float64([0.1]))


@pytest.mark.parametrize(
    ("value", "error", "mention"),
    [
        (1e40, OverflowError, "x is 1e+40 (float), which float32 cannot hold"),
        ([2**63, 1], OverflowError, "which int64 cannot hold"),
        ([1, "a"], TypeError, "x is [1, 'a'] (list); it must not mix"),
        (np.array([b"a", 1], object), TypeError, "x holds 1 (int)"),
        (np.array(["\ud800"], object), ValueError, "UTF-8"),
    ],
)
def test_a_value_that_has_no_dtype_is_named(value, error, mention):
    with raises_from("ZerosLike", error, mention):
        ok.tf.raw_ops.ZerosLike(value)


def test_arrays_stay_on_their_device_and_keep_their_dtype(device):
    x = np.ones((1, 2), dtypes.BFLOAT16)
    result = ok.tf.raw_ops.Tile(ok.tf.raw_ops.ConcatV2([devices.placed(x)] * 2, 0), [1, 2])
    assert_result(devices.fetched(result), np.ones((2, 4), x.dtype))


def test_it_takes_stand_ins():
    compiled = ok.compile(lambda x: ok.tf.raw_ops.AddN([x, ok.tf.raw_ops.Fill([2], 0.5)]))
    assert_result(compiled(np.float32([1, 2])), np.float32([1.5, 2.5]))


def test_it_imports_no_framework_and_a_star_import_does_not_hide_tf():
    code = """
        from opkiln import *
        ok.tf.raw_ops.Fill([2], 1.0)
        print("tf" in globals(), {"tensorflow", "torch"} & set(sys.modules))
    """
    assert output_of(code, imports="import sys, opkiln as ok") == "False set()"
