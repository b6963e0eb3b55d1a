"""Bad arguments raise the promised exception, with a message that starts with the op's name."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import opkiln as ok
from specs import ops_where
from support.calls import Call, example
from support.checks import assert_identical, raises_from
from support.processes import output_of

X = np.ones((2, 3))
IMAGE = np.ones((1, 5, 7, 3))
FILTERS = np.ones((1, 1, 3, 4))
# The axis of each may be -2 to 1.
ON_TWO_AXES = [
    Call("concat", [X, X]),
    Call("stack", [X[0], X[0]]),
    Call("split", X, 1),
    Call("concat_offset", [X.shape, X.shape]),
    Call("softmax", X),
]


def examples_that_take(parameter):
    return [example(op) for op in ops_where(lambda spec: parameter in spec.parameters)]


def op_name(call):
    return call.op


def huge(length):
    return np.broadcast_to(np.int8(1), (length,))


@pytest.mark.parametrize("call", examples_that_take("axis"), ids=op_name)
class TestAxis:
    @pytest.mark.parametrize("axis", [2**32, -(2**32), 2**63 - 1, -(2**63)])
    def test_out_of_range(self, call, axis):
        with raises_from(call.op, AxisError, "axis", axis):
            call.replacing(axis=axis).run()

    def test_past_64_bits(self, call):
        with raises_from(call.op, AxisError, "axis"):
            call.replacing(axis=2**64).run()

    @pytest.mark.parametrize("axis", [1.0, "0", [0.0]], ids=repr)
    def test_not_an_integer(self, call, axis):
        with raises_from(call.op, TypeError, "axis"):
            call.replacing(axis=axis).run()


@pytest.mark.parametrize("call", ON_TWO_AXES, ids=op_name)
class TestAxisOfAMatrix:
    @pytest.mark.parametrize("axis", [2, -3])
    def test_just_out_of_range(self, call, axis):
        with raises_from(call.op, AxisError, "axis", axis):
            call.run(axis=axis)

    def test_a_list_is_refused(self, call):
        with raises_from(call.op, TypeError, "axis"):
            call.run(axis=[0])

    def test_a_numpy_integer_is_fine(self, call):
        np.testing.assert_equal(call.run(axis=np.int8(-1)), call.run(axis=1))


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.takes_a_list))
class TestArrays:
    def test_none_at_all(self, op):
        with raises_from(op, ValueError):
            getattr(ok, op)([])

    @pytest.mark.parametrize("arrays", [(x for x in [X]), {1, 2}, {0: X}, None, 3], ids=type)
    def test_not_a_sequence(self, op, arrays):
        with raises_from(op, TypeError, "arrays"):
            getattr(ok, op)(arrays)

    @pytest.mark.parametrize("shape", [(4, 5), (2, 3, 7)])
    def test_a_mismatch_gives_both_shapes(self, op, shape):
        if op == "pad_stack" and len(shape) == X.ndim:
            return
        with raises_from(op, ValueError, X.shape, shape):
            getattr(ok, op)([X, X, np.ones(shape)])


@pytest.mark.parametrize("call", examples_that_take("dtype"), ids=op_name)
@pytest.mark.parametrize("dtype", [object, "no such type", [("pointer", "O")]], ids=str)
def test_an_unusable_dtype_is_a_type_error(call, dtype):
    with raises_from(call.op, TypeError):
        call.replacing(dtype=dtype).run()


@pytest.mark.parametrize("call", examples_that_take("dtype"), ids=op_name)
def test_a_byte_swapped_dtype_gives_a_native_result(call):
    swapped = call.replacing(dtype=np.dtype("f4").newbyteorder())
    assert_identical(swapped.run(), call.replacing(dtype="f4").run())


@pytest.mark.parametrize("call", examples_that_take("device"), ids=op_name)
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
    ("call", "error", "mentions"),
    [
        (Call("reshape", X, (4, 2)), ValueError, [(2, 3), (4, 2)]),
        (Call("reshape", X, (4, -1)), ValueError, [(2, 3), (4, -1)]),
        (Call("reshape", X, (-1, -1)), ValueError, ["shape", (-1, -1)]),
        (Call("reshape", X, (-2, -3)), ValueError, ["shape", (-2, -3)]),
        (Call("reshape", X[:0], (0, -1)), ValueError, ["shape", (0, -1)]),
        (Call("reshape", X, [1] * 64 + [6]), ValueError, ["shape", 65]),
        (Call("reshape", X, 6.0), TypeError, ["shape", 6.0]),
        (Call("transpose", X, (0,)), ValueError, ["axes", (2, 3)]),
        (Call("transpose", X, (1, -1)), ValueError, ["axes", (1, -1)]),
        (Call("transpose", X, (0, 7)), AxisError, [7]),
        (Call("transpose", X, (0, 2**32 + 1)), AxisError, [2**32 + 1]),
        (Call("transpose", X, (0, 1.0)), TypeError, ["axes", 1.0]),
        (Call("pad", X, (1, -7)), ValueError, ["pad_width", -7]),
        (Call("pad", X, (7, 8, 9)), ValueError, ["pad_width", (7, 8, 9)]),
        (Call("pad", X, [(7, 8)] * 3), ValueError, ["pad_width", (7, 8)]),
        (Call("pad", X, 1.5), TypeError, ["pad_width", 1.5]),
        (Call("pad", X, 1, "median"), ValueError, ["mode", "median", "constant", "reflect"]),
        (Call("pad", X, 1, constant_values=[1, 2, 3]), ValueError, ["constant_values", (3,)]),
        (Call("pad", X, 1, constant_values=[None]), TypeError, ["constant_values"]),
        (Call("pad", X.astype("u1"), 1, constant_values=300), OverflowError, [300]),
        (Call("add", X, np.ones(4)), ValueError, [(2, 3), (4,)]),
        (Call("multiply", X, np.ones((0, 3))), ValueError, [(2, 3), (0, 3)]),
        (Call("add", X.astype("i1"), 300), OverflowError, [300]),
        (Call("multiply", -1, X.astype("u8")), OverflowError, [-1]),
        (Call("add_padded", [X, np.ones((2, 9))], 7), ValueError, ["channels", 7, (2, 9)]),
        (Call("add_padded", [X], -7), ValueError, ["channels", -7]),
        (Call("add_padded", [X], 3.5), TypeError, ["channels", 3.5]),
        (Call("add_padded", [X, X[:1]]), ValueError, [(2, 3), (1, 3)]),
        (Call("add_padded", [X, X[0]]), ValueError, [(2, 3), (3,)]),
        (Call("add_padded", [np.array(1.0)]), ValueError, ["arrays", ()]),
        (Call("relu", X, alpha=[0.5] * 7), ValueError, ["alpha", 7, (2, 3)]),
        (Call("relu", X, alpha=[]), ValueError, ["alpha"]),
        (Call("relu", X, alpha=X), ValueError, ["alpha", (2, 3)]),
        (Call("relu", X, alpha=1j), TypeError, ["alpha"]),
        (Call("relu", X, alpha="1"), TypeError, ["alpha"]),
        (Call("relu", X, alpha=None), TypeError, ["alpha"]),
        (Call("relu", X.astype("i4"), alpha=0.5), TypeError, ["alpha", 0.5, "int32"]),
        (Call("relu", X.astype("i4"), alpha=[0, 0, 2]), TypeError, ["alpha", "int32"]),
        (Call("relu", X, clip=[1, 2, 3]), ValueError, ["clip", (3,)]),
        (Call("clip", X, np.ones(4)), ValueError, ["min", (2, 3), (4,)]),
        (Call("clip", X, 0, np.ones(4)), ValueError, ["max", (2, 3), (4,)]),
        (Call("clip", X, 1j), TypeError, ["complex"]),
        (Call("clip", X.astype("u1"), 300), OverflowError, ["min", 300]),
        (Call("softmax", np.array(1.0)), AxisError, ["axis"]),
        (Call("max_pool2d", IMAGE, 2, ceil_mode="no"), TypeError, ["ceil_mode", "no"]),
        (Call("max_pool2d", IMAGE, 2, return_indices="no"), TypeError, ["return_indices"]),
        (Call("avg_pool2d", IMAGE, 2, count_include_pad="no"), TypeError, ["count_include_pad"]),
        (Call("hard_sigmoid", X, "1"), TypeError, ["alpha"]),
        (Call("hard_sigmoid", X, 1j), TypeError, ["alpha"]),
        (Call("hard_sigmoid", X, beta=None), TypeError, ["beta"]),
        (Call("conv2d", IMAGE, np.ones((3, 3, 3))), ValueError, ["weights", (3, 3, 3)]),
        (Call("conv2d", IMAGE, FILTERS[:, :, :2]), ValueError, [(1, 1, 2, 4), IMAGE.shape]),
        (Call("conv2d", IMAGE, FILTERS, np.ones(3)), ValueError, ["bias", (3,), 4]),
        (Call("conv2d", IMAGE, FILTERS, np.ones((1, 4))), ValueError, ["bias", (1, 4)]),
        (Call("conv2d", IMAGE, FILTERS, groups=0), ValueError, ["groups", 0]),
        (Call("conv2d", IMAGE, FILTERS, groups=-7), ValueError, ["groups", -7]),
        (Call("conv2d", IMAGE, FILTERS, groups=2**32 + 1), ValueError, ["groups", 2**32 + 1]),
        (Call("conv2d", IMAGE, FILTERS[:, :, :1], groups=2), ValueError, ["groups", 2]),
        (Call("conv2d", IMAGE, FILTERS[:, :, :1], groups=3), ValueError, ["groups", 3, 4]),
        (Call("conv2d", IMAGE, FILTERS, groups=1.0), TypeError, ["groups", 1.0]),
        (Call("conv2d", IMAGE, FILTERS, activation="elu"), ValueError, ["'elu'", "hard_swish"]),
        (Call("linear", np.array(1.0), X), ValueError, ["x", ()]),
        (Call("linear", X, X), ValueError, ["weights", (2, 3)]),
        (Call("linear", X, np.ones(3)), ValueError, ["weights", (3,)]),
        (Call("linear", X, X.T, np.ones(7)), ValueError, ["bias", (7,), 2]),
        (Call("linear", X, X.T, activation="gelu"), ValueError, ["activation", "gelu"]),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_bad_argument_of_a_network_op_is_named_with_its_numbers(device, call, error, mentions):
    with raises_from(call.op, error, *mentions):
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
        Call("reshape", np.ones(10), (2, 13, 419, 691, 823, 2977518503)),
        Call("reshape", np.ones(10), (-1, 2**32, 2**32)),
        Call("reshape", np.ones(0), (0, 2**62, 2**62)),
        Call("pad", np.ones(1), 2**62),
        Call("pad", np.ones(1), 2**63 - 1),
        Call("pad", np.ones(1), 2**64),
        Call("pad", X, 2**31),
        Call("add", huge(2**32), huge(2**32)[:, None]),
        Call("clip", huge(2**32), huge(2**32)[:, None]),
        Call("add_padded", [X], 2**62),
        Call("max_pool2d", IMAGE, 2**62, 1, 2**62 - 1),
        Call("avg_pool2d", IMAGE, 2**32, 1, 2**32 - 1),
        Call("avg_pool2d", IMAGE, 3, dilation=2**63 - 1),
        Call("depthwise_conv2d", IMAGE, np.ones((1, 1, 3)), padding=2**31),
        Call("depthwise_conv2d", IMAGE, np.ones((1, 1, 3)), padding=2**63 - 1),
        Call("conv2d", IMAGE, FILTERS, padding=2**31),
        Call("conv2d", IMAGE, FILTERS, padding=2**63 - 1),
        Call("linear", np.ones((2**32, 0)), np.ones((0, 2**32))),
    ],
    ids=op_name,
)
def test_a_size_that_overflows_is_a_value_error(call):
    with raises_from(call.op, ValueError):
        call.run()


@pytest.mark.parametrize(
    "call",
    [
        Call("tile", np.ones(4), [2**62]),
        Call("fill", [2**32, 2**32], 1.0),
        Call("concat", [np.empty((0, 2**62), np.int8)] * 4, 1),
        Call("reshape", np.ones(10), (2, 13, 419, 691, 823, 2977518503)),
        Call("pad", X, 2**31),
        Call("add_padded", [X], 2**62),
        Call("avg_pool2d", IMAGE, 2**32, 1, 2**32 - 1),
        Call("depthwise_conv2d", IMAGE, np.ones((1, 1, 3)), padding=2**31),
    ],
    ids=op_name,
)
def test_a_size_that_overflows_is_a_value_error_on_any_device(device, call):
    with raises_from(call.op, ValueError):
        call.run()


@pytest.mark.no_asan
def test_running_out_of_memory_is_a_memory_error_and_the_next_call_works():
    code = """
        import resource
        # Without a limit, a system that overcommits would grant the request.
        resource.setrlimit(resource.RLIMIT_AS, (2**38, resource.getrlimit(resource.RLIMIT_AS)[1]))
        huge = np.broadcast_to(1.0, 2**40)
        for op, *args in [
            (ok.fill, [2**40], 1.0), (ok.tile, [1.0], 2**40), (ok.zeros_like, huge),
            (ok.constant, huge), (ok.concat, [huge]), (ok.split, huge, 2), (ok.add_n, [huge]),
            (ok.pad, [1.0], 2**39), (ok.add, huge, 1), (ok.relu, huge), (ok.softmax, huge),
            (ok.max_pool2d, huge.reshape(1, 2**20, 2**20, 1), 1),
        ]:
            try:
                op(*args)
            except MemoryError as error:
                print(str(error).split(":")[0], ok.fill([2**20], 1).sum() == 2**20)
    """
    ops = ["fill", "tile", "zeros_like", "constant", "concat", "split", "add_n"]
    ops += ["pad", "add", "relu", "softmax", "max_pool2d"]
    assert output_of(code).splitlines() == [f"{op} True" for op in ops]


@pytest.mark.parametrize("op", ["concat", "stack", "add_n"])
def test_the_leading_argument_is_positional_only(op):
    with pytest.raises(TypeError, match="positional"):
        getattr(ok, op)(arrays=[X, X])
