"""What the importer folds away, and where it must not."""

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

import opkiln.onnx

CONSTANTS = {
    "w": normal(4, 4, 1, 1),
    "b": normal(4),
    "v": 1 + normal(4) ** 2,
    "k": normal(4, 1, 1),
    "zero": np.float32(0),
    "six": np.float32(6),
}


def steps(nodes, **options):
    """Run `nodes` between an NHWC input `t` and an NHWC output, which need no transposes."""
    nodes = f"t = Transpose <perm=[0, 3, 1, 2]> (x) {nodes} y = Transpose <perm=[0, 2, 3, 1]> (r)"
    return check(nodes, normal(2, 5, 6, 4), **(CONSTANTS | options))


@pytest.mark.parametrize(
    "rest",
    [
        "r = BatchNormalization(c, b, v, b, v)",
        "m = Mul(k, c) a = Add(m, k) s = Sub(a, six) r = Div(s, six)",
        "i = Identity(c) n = BatchNormalization(i, b, v, b, v) a = Add(n, t) r = Relu(a)",
        "r = Clip(c, zero, six)",
        "g = HardSigmoid <alpha=0.16666667> (c) r = Mul(g, c)",
    ],
)
def test_a_convolution_and_what_follows_it_are_one_step(rest):
    assert len(steps(f"c = Conv(t, w, b) {rest}")) == 1


def test_a_batch_norm_scales_the_filters_of_a_transposed_convolution():
    nodes = "c = ConvTranspose(t, w) r = BatchNormalization(c, b, v, b, v)"

    assert steps(nodes) == steps("r = ConvTranspose(t, w, b)")


@pytest.mark.parametrize(
    "rest",
    [
        "n = BatchNormalization(c, b, v, b, v) r = Add(n, c)",
        "i = Identity(c) m = Mul(i, k) r = Add(m, i)",
        "r = Mul(c, per_column)",
        "g = HardSigmoid(c) r = Mul(g, c)",
        "g = HardSigmoid <alpha=0.16666667> (c) r = Mul(g, t)",
    ],
)
def test_a_shared_or_different_value_is_not_folded(rest):
    steps(f"c = Conv(t, w, b) {rest}", per_column=normal(6))


def test_an_output_is_not_changed_by_what_follows_it():
    steps("c = Conv(t, w) r = Mul(c, k)", outputs="y, c")


def test_an_infinite_scale_is_not_folded_into_weights():
    steps("c = Conv(t, w) r = Mul(c, huge)", huge=np.float32(np.inf))


def test_a_mean_is_subtracted_before_scaling():
    x = 10_000 + normal(8)

    check("s = Sub(x, mean) y = Mul(s, k)", x, mean=np.float32(10_000), k=np.float32(0.3))


def test_a_half_batch_normalization_survives_channels_that_never_vary():
    x, b = np.float16([[3.3, 300]]), np.float16([0.1, 0.2])
    nodes = "y = BatchNormalization(x, b, b, mean, variance)"

    check(nodes, x, b=b, mean=x[0], variance=0 * b, reference=[b[None]])


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_clip_to_six_is_fused_in_other_dtypes(dtype):
    x, w = normal(2, 5).astype(dtype), 4 * normal(5, 3).astype(dtype)
    nodes = "p = MatMul(x, w) y = Clip(p, zero, six)"

    assert set(check(nodes, x, w=w, zero=dtype(0), six=dtype(6))) == {"matmul+clip"}


@pytest.mark.parametrize(
    "attributes", ["pads=[0, 1, 1, 0], strides=[2, 2]", 'auto_pad="SAME_UPPER"']
)
def test_a_border_of_zeros_joins_the_convolutions_padding(attributes):
    nodes = f"p = Pad(t, pads) r = Conv <{attributes}> (p, w)"

    assert len(steps(nodes, pads=ints(0, 0, 1, 0, 0, 0, 2, 1), w=normal(4, 4, 3, 3))) == 1


@pytest.mark.parametrize(
    ("operands", "pads", "channels"),
    [
        ("t, pads, six", ints(0, 0, 1, 0, 0, 0, 2, 1), 4),
        ("t, pads", ints(0, 1, 1, 0, 0, 0, 0, 0), 5),
    ],
)
def test_other_padding_stays_apart(operands, pads, channels):
    nodes = f"p = Pad({operands}) r = Conv(p, w)"

    assert "pad" in steps(nodes, pads=pads, w=normal(2, channels, 1, 1))


def test_images_stay_channels_last():
    nodes = """
        a, b2 = Split <axis=1, num_outputs=2> (t) j = Concat <axis=1> (b2, a)
        m = ReduceMean(j, axes) e = Mul(m, j) p = Pad(e, pads) s = Softmax <axis=1> (p)
        r = MaxPool <kernel_shape=[2, 2]> (s)
    """
    assert "transpose" not in steps(nodes, axes=ints(2, 3), pads=ints(0, 0, 1, 1, 0, 0, 1, 1))


def test_a_channel_shuffle_is_one_copy():
    nodes = "g = Reshape(t, split) s = Transpose <perm=[0, 2, 1, 3, 4]> (g) r = Reshape(s, joined)"

    assert steps(nodes, split=ints(2, 2, 2, 5, 6), joined=ints(2, 4, 5, 6)) == ["reshape"]


def test_flattening_pooled_images_is_free():
    nodes = "t = Transpose <perm=[0, 3, 1, 2]> (x) g = GlobalAveragePool(t) y = Flatten(g)"

    assert len(check(nodes, normal(2, 5, 6, 4))) == 1


def test_a_chain_is_one_pass_but_for_its_smaller_results():
    nodes = "e = Add(v, six) root = Sqrt(e) q = Div(x, root) m = Mul(q, k) y = Erf(m)"
    inputs = {"x": normal(4, 5, 6), "v": normal(4, 5, 1) ** 2}

    ops = check(nodes, inputs, six=CONSTANTS["six"], k=CONSTANTS["k"])

    assert ops == ["add", "sqrt", "divide+multiply+erf"]


def test_a_chain_with_more_operands_than_one_launch_takes_is_cut():
    inputs = {f"x{i}": normal(3, 7) + i for i in range(30)}

    assert len(check(f"y = Sum({', '.join(inputs)})", inputs)) < 20


def test_heads_are_multiplied_where_they_lie():
    nodes = """
        h = Reshape(x, heads) q = Transpose <perm=[0, 2, 1, 3]> (h) s = MatMul(p, q) y = Relu(s)
    """
    inputs = {"x": normal(2, 5, 12), "p": normal(2, 3, 5, 5)}

    assert check(nodes, inputs, heads=ints(2, 5, 3, 4)) == ["matmul+relu"]


DEAD = np.float32(1e-40)


@pytest.mark.parametrize(
    ("nodes", "shape", "term_axis"),
    [
        ("y = Conv(x, w)", (4, 4, 1, 1), 1),
        ("y = MatMul(x, w)", (4, 4), 0),
        ("t = Transpose(w) y = MatMul(x, t)", (4, 4), 1),
    ],
)
@pytest.mark.parametrize("precision", ["default", "exact"])
def test_a_dead_weight_is_zero_unless_it_is_all_that_its_filter_has(
    nodes, shape, term_axis, precision
):
    w = normal(*shape)
    by_term = np.moveaxis(w, term_axis, 0)
    by_term[0] = by_term[:, 3] = DEAD
    by_term[1:, 2] = 1e-25
    axis = 1 if "Conv" in nodes else 3
    x = np.zeros((1, 4, 4, 4), np.float32)
    np.moveaxis(x, axis, 0)[0] = 1

    y = opkiln.onnx.load(build(nodes, {"x": x}, w=w), precision=precision)(x)

    dropped = DEAD if precision == "exact" else 0
    np.testing.assert_array_equal(np.moveaxis(y, axis, -1)[0, 0, 0], [dropped, dropped, DEAD, DEAD])
    check(nodes, normal(1, 4, 4, 4), w=w)


@pytest.mark.parametrize("row", [0, 77, 299])
def test_one_subnormal_weight_is_found_wherever_it_is(row):
    w = np.ones((300, 3), np.float32)
    w[row, 2] = DEAD
    x = np.eye(300, dtype=np.float32)[[row]]

    y = opkiln.onnx.load(build("y = MatMul(x, w)", {"x": x}, w=w))(x)

    np.testing.assert_array_equal(y, [[1, 1, 0]])


def test_a_subnormal_bias_is_kept():
    x, b = np.zeros((1, 4), np.float32), np.float32([1, 1, 1, DEAD])
    proto = build("m = MatMul(x, w) y = Add(m, b)", {"x": x}, w=normal(4, 4), b=b)

    np.testing.assert_array_equal(opkiln.onnx.load(proto)(x), [b])


def test_a_flushed_weight_stays_whole_for_its_other_readers():
    w = normal(4, 4)
    w[-1, -1] = DEAD
    x = normal(4, 4)
    proto = build("y = MatMul(x, w) z = Mul(x, w)", {"x": x}, outputs="y, z", w=w)

    np.testing.assert_array_equal(opkiln.onnx.load(proto).run({"x": x})["z"], x * w)
