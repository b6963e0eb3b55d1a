"""Real PyTorch and JAX tensors in and out, and raw_ops beside real TensorFlow.

The frameworks are imported in fixtures: the quick suite collects this file without them.
"""

import importlib

import numpy as np
import pytest

import opkiln as ok
from opkiln import raw_ops
from specs import SPECS
from specs.spec import Maker
from support import dtypes
from support.calls import examples
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array

pytestmark = pytest.mark.long

ALIGNED_BYTES = 128 << 10
SHARED_DTYPES = [np.dtype(d) for d in ("?", "u1", "i2", "i4", "f2", dtypes.BFLOAT16, "f4", "c8")]


@pytest.fixture
def jax():
    return importlib.import_module("jax")


@pytest.fixture
def jnp():
    return importlib.import_module("jax.numpy")


@pytest.fixture
def tf():
    return importlib.import_module("tensorflow")


def check_every_op(convert, dtype):
    calls = examples(Maker(dtype, convert=convert))
    for call, in_numpy in zip(calls, examples(Maker(dtype)), strict=True):
        assert_result(call.run(), in_numpy.expected(), in_numpy)


def to_torch(torch, x):
    if x.dtype == dtypes.BFLOAT16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_op_takes_torch_tensors(torch, dtype, order):
    check_every_op(lambda x: to_torch(torch, x.copy(order)), dtype)


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
def test_every_op_takes_jax_arrays(jnp, dtype):
    check_every_op(jnp.asarray, dtype)


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
def test_every_op_takes_tensorflow_tensors(tf, dtype):
    check_every_op(tf.constant, dtype)


def test_torch_views_give_their_logical_values(torch):
    x = torch.arange(60.0).reshape(3, 4, 5)
    for view in (x[1:, ::2, 3], x.permute(2, 0, 1), x[0, 0].expand(3, 5), x[1, 1, 1], x[:0]):
        assert_result(ok.tile(view, 2), np.tile(view.numpy(), 2))


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_a_torch_tensor_can_be_out(torch, rng, dtype):
    arrays = list(random_array(rng, (3, 5, 7), dtype))
    memory = np.zeros((7, 5), dtype)
    out = to_torch(torch, memory).T

    assert ok.add_n(arrays, out=out) is out
    assert_identical(memory.T, SPECS["add_n"].expected(arrays))


def test_a_torch_tensor_that_needs_gradients_is_refused_under_the_ops_name(torch):
    with raises_from("tile", (TypeError, ValueError), "detach"):
        ok.tile(torch.ones(3, requires_grad=True), 2)


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
def test_tensors_are_read_in_place(torch, jnp, rng, dtype):
    x = random_array(rng, (6, 4), dtype)
    tensor, array = to_torch(torch, x), jnp.asarray(x)

    assert ok.reshape(tensor, -1).ctypes.data == tensor.data_ptr()
    assert ok.reshape(array, -1).ctypes.data == array.unsafe_buffer_pointer()


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
@pytest.mark.parametrize("length", [3, 1 << 18])
def test_torch_shares_any_result_and_keeps_it_alive(torch, dtype, length):
    result = ok.fill(length, 1, dtype)
    tensor, address = to_torch(torch, result), result.ctypes.data
    del result
    ok.tile(np.zeros(1, dtype), length)  # It would take the buffer if that were free.

    assert tensor.data_ptr() == address
    assert (tensor == 1).all()


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
def test_jax_shares_a_result_of_128_kib_and_keeps_it_alive(jax, dtype):
    length = ALIGNED_BYTES // dtype.itemsize
    result = ok.fill(length, 1, dtype)
    array, address = jax.device_put(result).block_until_ready(), result.ctypes.data
    del result
    ok.tile(np.zeros(1, dtype), length)

    assert array.unsafe_buffer_pointer() == address
    assert (np.asarray(array) == 1).all()


def test_jax_shares_only_what_is_aligned_to_64_bytes(jax):
    result = ok.fill(ALIGNED_BYTES, 1, "u1")
    for offset in (0, 16, 32, 64):
        view = result[offset:]
        is_shared = jax.device_put(view).unsafe_buffer_pointer() == view.ctypes.data
        assert is_shared == (offset % 64 == 0)


def test_a_jax_array_cannot_be_out(jnp):
    with raises_from("relu", ValueError):
        ok.relu(np.ones(3, "f4"), out=jnp.zeros(3))


def test_an_op_runs_inside_jit_as_a_callback(jax, jnp):
    relu = jax.jit(lambda x: jax.pure_callback(ok.relu, x, x))
    assert relu(jnp.array([-1.0, 2.0])).tolist() == [0, 2]


def check_beside_tensorflow(tf, op, **arguments):
    theirs = getattr(tf.raw_ops, op)(**arguments)
    expected = [x.numpy() for x in theirs] if isinstance(theirs, list) else theirs.numpy()
    assert_result(getattr(raw_ops, op)(**arguments), expected, op)


@pytest.mark.parametrize("dtype", SHARED_DTYPES, ids=str)
def test_raw_movement_ops_match_tensorflow(tf, rng, dtype):
    a, b = random_array(rng, (5, 3, 2), dtype), random_array(rng, (5, 4, 2), dtype)

    check_beside_tensorflow(tf, "Concat", concat_dim=1, values=[a, b])
    check_beside_tensorflow(tf, "ConcatV2", values=[a, b[:, :0], b], axis=-2)
    check_beside_tensorflow(tf, "Fill", dims=[4, 3], value=random_array(rng, (), dtype))
    check_beside_tensorflow(tf, "ZerosLike", x=a)
    check_beside_tensorflow(tf, "Tile", input=a, multiples=[2, 1, 3])
    check_beside_tensorflow(tf, "Tile", input=a, multiples=[2, 0, 3])


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("axis", [1, -2])
def test_concat_offset_matches_tensorflow(tf, dtype, axis):
    # Tensors, because TensorFlow narrows a NumPy shape to int32.
    shapes = [tf.constant(np.array([2, length, 7], dtype)) for length in (2, 3, 5)]
    check_beside_tensorflow(tf, "ConcatOffset", concat_dim=axis, shape=shapes)


@pytest.mark.parametrize("count", range(1, 10))
def test_addn_matches_tensorflow_bit_for_bit_up_to_nine_inputs(tf, rng, count):
    # Tensors that we hold on to: TensorFlow reorders the sum to reuse a buffer that it alone owns.
    inputs = [tf.constant(x) for x in random_array(rng, (count, 1031), "f4")]
    check_beside_tensorflow(tf, "AddN", inputs=inputs)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("ConcatV2", {"values": [np.ones(2)], "axis": 0}),
        ("ConcatV2", {"values": [np.ones((2, 3)), np.ones((2, 4))], "axis": 0}),
        ("Fill", {"dims": [2], "value": [1.0, 2.0]}),
        ("AddN", {"inputs": [np.ones(2), np.ones(1)]}),
        ("Tile", {"input": np.ones((2, 2)), "multiples": [2]}),
    ],
)
def test_what_tensorflow_refuses_is_refused(tf, op, arguments):
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError)):
        getattr(tf.raw_ops, op)(**arguments)
    with raises_from(op, ValueError):
        getattr(raw_ops, op)(**arguments)
