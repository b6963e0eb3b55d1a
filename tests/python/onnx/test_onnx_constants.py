"""Nodes that read only constants and shapes give what they would on data."""

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

from opkiln.onnx import _reference, load
from support import devices

on_each_device = pytest.mark.parametrize("device_id", [d.id for d in devices.under_test()])


@pytest.fixture
def evaluated(monkeypatch):
    """The ops that onnx's evaluator has been given."""
    ops, evaluate = [], _reference._by_reference

    def spy(proto, *args):
        ops.append(proto.op_type)
        return evaluate(proto, *args)

    monkeypatch.setattr(_reference, "_by_reference", spy)
    return ops


@on_each_device
@pytest.mark.parametrize("side", [8, 40], ids=["while-planning", "in-the-schedule"])
def test_a_valid_convolution_of_a_shapes_ones_has_no_padding(device_id, side, evaluated):
    nodes = """
        s = Shape(x) ones = ConstantOfShape <value=float[1] {1}> (s)
        y = Conv <auto_pad="VALID"> (ones, w)
    """
    expected = np.full((1, 1, side - 2, side - 2), 9, np.float32)
    w = np.ones((1, 1, 3, 3), np.float32)

    check(nodes, normal(1, 1, side, side), device=device_id, w=w, reference=[expected])
    assert evaluated == []


@on_each_device
@pytest.mark.parametrize("mode", ["VALID", "SAME_UPPER", "SAME_LOWER"])
def test_a_convolution_over_that_of_ones_is_a_mean(device_id, mode):
    nodes = f"""
        s = Shape(x) ones = ConstantOfShape <value=float[1] {{1}}> (s)
        a = Conv <auto_pad="{mode}", strides=[2, 2]> (x, w)
        b = Conv <auto_pad="{mode}", strides=[2, 2]> (ones, w)
        y = Div(a, b)
    """
    x, w = np.ones((1, 1, 8, 8), np.float32), np.ones((1, 1, 3, 3), np.float32)
    side = 3 if mode == "VALID" else 4

    check(nodes, x, device=device_id, w=w, reference=[x[..., :side, :side]])


@on_each_device
@pytest.mark.parametrize("are_constants", [False, True])
def test_integer_division_truncates_and_never_traps(device_id, are_constants):
    lowest = np.iinfo(np.int64).min
    operands = {"a": ints(-7, 7, -7, 5, lowest, 2**60 + 1), "b": ints(2, -2, -2, 0, -1, 1)}
    inputs, constants = ({}, operands) if are_constants else (operands, {})
    expected = [ints(-3, -3, 3, 0, lowest, 2**60 + 1)]

    check("y = Div(a, b)", inputs, device=device_id, reference=expected, **constants)


@on_each_device
@pytest.mark.parametrize("are_constants", [False, True])
@pytest.mark.parametrize("size", [3, 4])
def test_lrn_sums_the_neighbours_of_each_channel(device_id, are_constants, size):
    x = normal(2, 5, 3, 2)
    squares = np.pad(x**2, [(0, 0), ((size - 1) // 2, size // 2), (0, 0), (0, 0)])
    expected = x / (1 + 0.5 / size * sum(squares[:, i : i + 5] for i in range(size))) ** 0.75
    inputs, constants = ({}, {"c": x}) if are_constants else ({"c": x}, {})

    nodes = f"y = LRN <size={size}, alpha=0.5> (c)"
    check(nodes, inputs, device=device_id, reference=[expected], **constants)


@on_each_device
@pytest.mark.parametrize("are_constants", [False, True])
@pytest.mark.parametrize(("opset", "axes"), [(13, (1,)), (11, (1, 2))])
def test_log_softmax_does_not_underflow(device_id, are_constants, opset, axes):
    x = normal(2, 3, 4) * 200
    shifted = x - x.max(axes, keepdims=True)
    expected = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
    inputs, constants = ({}, {"c": x}) if are_constants else ({"c": x}, {})

    nodes = "y = LogSoftmax <axis=-2> (c)"
    check(nodes, inputs, device=device_id, opset=opset, reference=[expected], **constants)


def test_the_mean_of_integers_does_not_wrap():
    c = np.int32([[2_000_000_000, 2_000_000_000], [-3, -4]])

    check("y = ReduceMean(c, axes)", {}, c=c, axes=ints(1), reference=[np.int32([[2e9], [-3]])])


def test_a_3d_convolution_of_computed_constants_runs_on_our_kernels(evaluated):
    c, w = np.ones((1, 1, 2, 2, 2), np.float32), np.ones((1, 1, 2, 2, 2), np.int32)
    expected = [np.full((1, 1, 1, 1, 1), 8, np.float32)]

    check("v = Cast <to=1> (w) y = Conv(c, v)", {}, c=c, w=w, reference=expected)
    assert evaluated == []


def test_a_seeded_dropout_of_constants_goes_to_the_evaluator():
    check("y = Dropout <seed=1> (c, r, t)", {}, c=normal(9), r=np.float32(0.5), t=np.True_)


def test_only_what_has_no_kernel_goes_to_the_evaluator(evaluated):
    nodes = """
        n = Size(x) r = Range(zero, n, one) d = Cast <to=8> (r)
        w = Cast <to=7> (d) m = Sub(w, n) y = Div(m, two)
    """
    constants = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2)}

    check(nodes, normal(3), reference=[ints(-1, -1, 0)], **constants)
    assert evaluated == ["Cast", "Cast"] * 2  # `check` loads the model twice.


def test_the_body_of_a_branch_runs_on_our_kernels_too():
    nodes = """
        y = If(yes) <then_branch = a () => (p) { p = Conv <auto_pad="VALID"> (k, w) },
                     else_branch = b () => (q) { q = Identity(k) }>
    """
    k, w = np.ones((1, 1, 8, 8), np.float32), np.ones((1, 1, 3, 3), np.float32)

    check(nodes, {}, yes=True, k=k, w=w, reference=[9 * k[..., :6, :6]])


def test_a_loop_of_constants_is_evaluated():
    nodes = """
        y = Loop(count, yes, start) <body = g (int64 i, bool go, int64 n) => (bool on, int64 m) {
            on = Identity(go) m = Div(n, two)
        }>
    """
    constants = {"count": np.int64(3), "yes": True, "start": np.int64(-31), "two": np.int64(2)}

    check(nodes, {}, reference=[np.array(-3)], **constants)


@pytest.mark.parametrize(("mode", "side"), [("VALID", 2), ("SAME_UPPER", 3), ("SAME_LOWER", 3)])
@pytest.mark.parametrize(
    ("op", "dtype", "result"),
    [("Conv", np.float32, np.float32), ("ConvInteger", np.uint8, np.int32)],
)
def test_auto_pad_is_right_on_constants(op, dtype, result, mode, side, evaluated):
    nodes = f'y = {op} <auto_pad="{mode}", strides=[2, 2, 2]> (k, w)'
    k, w = np.ones((1, 1, 6, 6, 6), dtype), np.ones((1, 1, 3, 3, 3), dtype)
    taps = {"VALID": [3, 3], "SAME_UPPER": [3, 3, 2], "SAME_LOWER": [2, 3, 3]}[mode]
    expected = np.einsum("i,j,k->ijk", taps, taps, taps).reshape(1, 1, side, side, side)

    check(nodes, {}, k=k, w=w, reference=[expected.astype(result)])
    assert evaluated == []


@pytest.mark.parametrize(
    "nodes",
    [
        "p = MatMul(k, k) y = Add(x, p)",
        'p = Pad <mode="edge"> (k, pads) y = Add(x, p)',
        "p = ReduceMean(k) y = Add(x, p)",
        "t = Cast <to=8> (k) i = Identity(t) j = Concat <axis=0> (i, t) s = Shape(j) y = Add(x, s)",
        "s = SplitToSequence(k) i = Identity(s) p = ConcatFromSequence <axis=1> (i) y = Add(x, p)",
        "b = Cast <to=2> (k) m = MatMulInteger(b, b) p = Cast <to=7> (m) y = Add(x, p)",
        "e = EyeLike(x) n = Neg(k) p = Mul(e, n) y = Add(x, p)",
    ],
    ids=["integers", "mode", "integer-mean", "strings", "sequence", "quantized", "shape-of-data"],
)
def test_rare_ops_and_types_run_on_constants(nodes):
    k = ints(1, 2, 3, 6).reshape(2, 2)

    check(nodes, ints(7).reshape(1, 1), k=k, pads=ints(1, 0, 0, 1))


def test_a_bound_may_come_from_a_scalar_input_through_the_evaluator():
    inputs = {"x": normal(2, 5), "limit": np.array(0.5, np.float32)}
    nodes = "q = Cast <to=8> (limit) r = Cast <to=1> (q) low = Neg(r)"

    check(f"{nodes} y = Clip(x, low, limit)", inputs)


def test_a_bound_may_come_from_data():
    check("top = ReduceMean <keepdims=0> (x) y = Clip(x, top)", normal(2, 5))


def test_the_evaluator_runs_at_the_first_call_and_only_then(evaluated):
    nodes = "t = Cast <to=1> (k) y = Add(x, t)"
    model = load(build(nodes, {"x": ("n", 3)}, k=np.array(["-1.5", "0", "4"], object)))
    assert evaluated == []

    for rows in (1, 2):
        np.testing.assert_array_equal(model(np.zeros((rows, 3), np.float32))[0], [-1.5, 0, 4])
    assert evaluated == ["Cast"]
