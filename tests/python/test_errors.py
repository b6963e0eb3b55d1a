"""Bad arguments raise the promised exception, with a message that starts with the op's name."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import opkiln as ok
from support.calls import Call
from support.checks import assert_identical, raises_from
from support.processes import output_of

X = np.ones((2, 3))
TAKES_AN_AXIS = [
    Call("concat", [X, X]),
    Call("stack", [X[0], X[0]]),
    Call("split", X, 1),
    Call("concat_offset", [X.shape, X.shape]),
]
TAKES_A_DTYPE = [
    Call("concat", [X, X]),
    Call("stack", [X, X]),
    Call("constant", X),
    Call("fill", 3, 1.0),
    Call("zeros_like", X),
]
TAKES_A_DEVICE = TAKES_A_DTYPE[2:]


def op_name(call):
    return call.op


def huge(length):
    return np.broadcast_to(np.int8(1), (length,))


@pytest.mark.parametrize("call", TAKES_AN_AXIS, ids=op_name)
class TestAxis:
    @pytest.mark.parametrize("axis", [2, -3, 2**32, -(2**32), 2**63 - 1, -(2**63)])
    def test_out_of_range(self, call, axis):
        with raises_from(call.op, AxisError, "axis", axis):
            call.run(axis=axis)

    def test_past_64_bits(self, call):
        with raises_from(call.op, AxisError, "axis"):
            call.run(axis=2**64)

    @pytest.mark.parametrize("axis", [1.0, "0", [0]], ids=repr)
    def test_not_an_integer(self, call, axis):
        with raises_from(call.op, TypeError, "axis"):
            call.run(axis=axis)

    def test_a_numpy_integer_is_fine(self, call):
        np.testing.assert_equal(call.run(axis=np.int8(-1)), call.run(axis=1))


@pytest.mark.parametrize("op", ["concat", "stack", "add_n"])
class TestArrays:
    def test_none_at_all(self, op):
        with raises_from(op, ValueError):
            getattr(ok, op)([])

    @pytest.mark.parametrize("arrays", [(x for x in [X]), {1, 2}, {0: X}, None, 3], ids=type)
    def test_not_a_sequence(self, op, arrays):
        with raises_from(op, TypeError, "arrays"):
            getattr(ok, op)(arrays)

    @pytest.mark.parametrize("shape", [(2, 5), (2, 3, 7)])
    def test_a_mismatch_gives_both_shapes(self, op, shape):
        with raises_from(op, ValueError, X.shape, shape):
            getattr(ok, op)([X, X, np.ones(shape)])


@pytest.mark.parametrize("call", TAKES_A_DTYPE, ids=op_name)
@pytest.mark.parametrize("dtype", [object, "no such type", [("pointer", "O")]], ids=str)
def test_an_unusable_dtype_is_a_type_error(call, dtype):
    with raises_from(call.op, TypeError):
        call.run(dtype=dtype)


@pytest.mark.parametrize("call", TAKES_A_DTYPE, ids=op_name)
def test_a_byte_swapped_dtype_gives_a_native_result(call):
    assert_identical(call.run(dtype=np.dtype("f4").newbyteorder()), call.run(dtype="f4"))


@pytest.mark.parametrize("call", TAKES_A_DEVICE, ids=op_name)
def test_device_may_be_the_cpu_but_not_an_unknown_one(call):
    assert_identical(call.run(device="cpu"), call.expected())
    with raises_from(call.op, ValueError, "abacus"):
        call.run(device="abacus")


@pytest.mark.parametrize(
    ("call", "error", "mention"),
    [
        (Call("fill", (2, -7), 1.0), ValueError, -7),
        (Call("fill", (0, -7), 1.0), ValueError, -7),
        (Call("fill", [1] * 65, 1.0), ValueError, 65),
        (Call("fill", 2.0, 1.0), TypeError, "shape"),
        (Call("fill", (2, 1.5), 1.0), TypeError, "shape"),
        (Call("fill", None, 1.0), TypeError, "shape"),
        (Call("tile", X, (2, -7)), ValueError, -7),
        (Call("tile", X, [1] * 65), ValueError, 65),
        (Call("tile", X, 1.5), TypeError, "reps"),
        (Call("tile", X, [[1, 2]]), TypeError, "reps"),
        (Call("split", X, [0.5]), TypeError, "indices"),
        (Call("split", X, None), TypeError, "indices"),
        (Call("split", np.array(1), 1), ValueError, ""),
        (Call("concat", [np.array(1), np.array(2)]), ValueError, ""),
        (Call("concat_offset", [(1.5,), (2,)]), TypeError, "shapes"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_bad_argument_is_named(call, error, mention):
    with raises_from(call.op, error, mention):
        call.run()


@pytest.mark.parametrize(
    "call",
    [
        Call("tile", np.ones(4), [2**62]),
        Call("tile", np.ones(1), [2**32, 2**32]),
        Call("tile", np.ones(1), 2**64),
        Call("fill", [2**32, 2**32], 1.0),
        Call("fill", [2**61], 1.0),  # The items can be counted; the bytes cannot.
        Call("fill", [0, 2**62, 2**62], 1.0),
        Call("fill", [2**64], 1.0),
        Call("fill", (2, 13, 419, 691, 823, 2977518503), 1.0),  # The product wraps to 10.
        Call("concat", [np.empty((0, 2**62), np.int8)] * 4, 1),
        Call("concat", [huge(2**62)] * 4, None),
        Call("stack", [huge(2**62)] * 4),
        Call("zeros_like", huge(2**62), np.float64),
    ],
    ids=op_name,
)
def test_a_size_that_overflows_is_a_value_error(call):
    with raises_from(call.op, ValueError):
        call.run()


def test_running_out_of_memory_is_a_memory_error_and_the_next_call_works():
    code = """
        import resource
        # Without a limit, a system that overcommits would grant the request.
        resource.setrlimit(resource.RLIMIT_AS, (2**38, resource.getrlimit(resource.RLIMIT_AS)[1]))
        huge = np.broadcast_to(1.0, 2**40)
        for op, *args in [
            (ok.fill, [2**40], 1.0), (ok.tile, [1.0], 2**40), (ok.zeros_like, huge),
            (ok.constant, huge), (ok.concat, [huge]), (ok.split, huge, 2), (ok.add_n, [huge]),
        ]:
            try:
                op(*args)
            except MemoryError as error:
                print(str(error).split(":")[0], ok.fill([2**20], 1).sum() == 2**20)
    """
    ops = ["fill", "tile", "zeros_like", "constant", "concat", "split", "add_n"]
    assert output_of(code).splitlines() == [f"{op} True" for op in ops]


@pytest.mark.parametrize("op", ["concat", "stack", "add_n"])
def test_the_leading_argument_is_positional_only(op):
    with pytest.raises(TypeError, match="positional"):
        getattr(ok, op)(arrays=[X, X])
