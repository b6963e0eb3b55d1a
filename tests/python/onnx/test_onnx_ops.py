"""The ops' meanings, in each opset and in each layout that a value can be in."""

import itertools

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

from opkiln.onnx import load
from support import devices

CONSTANTS = {
    "w": normal(6, 4, 3, 2),
    "grouped": normal(6, 2, 2, 2),
    "matrix": normal(6, 3),
    "stack": normal(4, 6, 2),
    "per_channel": normal(4, 1, 1),
    "per_column": normal(6),
    "plane": normal(5, 6),
    "half": np.float32(0.5),
    "two_axes": ints(-1, 1),
    "repeats": ints(1, 2, 1, 3),
    "wider": ints(3, 1, 4, 1, 1),
    "sizes": ints(1, 0, 3),
    "pads": ints(0, 1, 2, 0, 1, 0, 0, 3),
    "merged": ints(0, -1, 6),
    "scrambled": ints(5, 3, -1, 2),
}
NODES = [
    'y = Conv <auto_pad="SAME_LOWER"> (t, w)',
    "y = Conv <group=2, dilations=[2, 1], pads=[1, 0, 0, 2]> (t, grouped, per_column)",
    "y = MatMul(t, matrix)",
    "y = MatMul(t, per_column)",
    "y = MatMul(t, stack)",
    "y = Sub(per_channel, t)",
    "y = Div(t, plane)",
    "y = Sum(t, plane, t)",
    "y = Sum(t, t, t)",
    "y = PRelu(t, per_channel)",
    "y = PRelu(t, per_column)",
    "y = PRelu(t, plane)",
    'y = Clip(t, "", half)',
    "y = Softmax <axis=1> (t)",
    "y = ReduceMean <keepdims=0> (t, two_axes)",
    "y = ReduceMean <noop_with_empty_axes=1> (t)",
    "y = ReduceMax(t, two_axes)",
    "y = GlobalMaxPool(t)",
    "y = AveragePool <kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1> (t)",
    "y = Concat <axis=-2> (t, t)",
    "a, b, y = Split <axis=1> (t, sizes)",
    "y = Tile(t, repeats)",
    "y = Expand(t, wider)",
    "y = Pad(t, pads, half)",
    "y = Pad(t, pads)",
    "y = Reshape(t, merged)",
    "y = Reshape(t, scrambled)",
    "y = Flatten <axis=2> (t)",
    "u = Unsqueeze(t, two_axes) y = Squeeze(u)",
]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (3, 1, 0, 2)], ids=str)
@pytest.mark.parametrize("node", NODES)
def test_an_op_is_right_in_any_layout(node, order):
    x = normal(2, 4, 5, 6).transpose(order)

    check(f"t = Transpose <perm={np.argsort(order).tolist()}> (x) {node}", x, **CONSTANTS)


def test_reshape_is_right_between_all_layouts_and_shapes():
    shapes = [(2, 1, 12), (2, 3, 4), (6, 4, 1), (4, 2, 3), (1, 24, 1)]
    for old, new in itertools.product(shapes, shapes):
        for perm in itertools.permutations(range(3)):
            nodes = f"t = Transpose <perm={list(perm)}> (x) y = Reshape(t, shape)"
            x = normal(*old)
            check(nodes, x, shape=ints(*new), reference=[x.transpose(perm).reshape(new)])


@pytest.mark.parametrize(
    "node",
    [
        "y = Clip <min=-0.5> (x)",
        "y = Pad <pads=[0, 1, 0, 0, 0, 2], value=3.0> (x)",
        "y = ReduceMean <axes=[2]> (x)",
        "y, z = Split <axis=2, split=[1, 3]> (x)",
        "u = Unsqueeze <axes=[0, 4]> (x) y = Squeeze <axes=[0]> (u)",
    ],
)
def test_old_opsets_give_settings_as_attributes(node):
    check(node, normal(2, 3, 4), opset=9)


def test_softmax_before_opset_13_spans_all_later_axes():
    x = normal(2, 3, 4)
    powers = np.exp(x.transpose(0, 2, 1))

    nodes = "t = Transpose <perm=[0, 2, 1]> (x) y = Softmax(t)"
    check(nodes, x, opset=12, reference=[powers / powers.sum((1, 2), keepdims=True)])


@pytest.mark.parametrize(("opset", "dtype"), [(9, np.float32), (10, bool)])
def test_dropouts_mask_keeps_everything(opset, dtype):
    x = normal(2, 3)

    check(
        "y, m = Dropout(x)", x, outputs="y, m", opset=opset, reference=[x, np.ones((2, 3), dtype)]
    )


def test_negative_pads_crop():
    x = normal(4, 5)
    expected = np.pad(x[1:, :-2], ((0, 2), (1, 0)))

    check("y = Pad(x, pads)", x, pads=ints(-1, 1, 2, -2), reference=[expected])


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices_count_from_the_tensors_start_and_take_the_first_tie(rng, storage_order):
    x = rng.integers(2, size=(2, 3, 11, 4)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3)).reshape(2, 3, 10, 3, 4)
    n, c, row, column = np.indices(windows.shape[:4])
    row, column = row + windows.argmax(-1) // 2, column + windows.argmax(-1) % 2
    indices = (n * 3 + c) * 44 + (column * 11 + row if storage_order else row * 4 + column)

    nodes = f"y, i = MaxPool <kernel_shape=[2, 2], storage_order={storage_order}> (x)"
    check(nodes, x, outputs="y, i", reference=[windows.max(-1), indices])


def test_gemm_folds_its_factors_into_constant_weights():
    nodes = "y = Gemm <alpha=0.5, beta=3.0, transB=1> (x, w, c)"

    assert len(check(nodes, normal(2, 5), w=normal(3, 5), c=normal(1, 3))) == 1


def test_what_depends_only_on_shapes_is_folded():
    nodes = """
        s = Shape(x) n = Gather(s, zero) f = Cast <to=1> (n) root = Sqrt(f)
        shape = Concat <axis=0> (n, rest) flat = Reshape(x, shape)
        like = CastLike(zero, x) scaled = Mul(flat, root) y = Add(scaled, like)
    """
    assert check(nodes, normal(4, 3, 2), zero=ints(0), rest=ints(-1)) == ["multiply+add"]


def test_a_folded_softmax_before_opset_13_spans_all_later_axes():
    x, k = normal(1), normal(2, 3, 4)
    expected = x + np.exp(k) / np.exp(k).sum((1, 2), keepdims=True)

    check("s = Softmax(k) y = Add(x, s)", x, k=k, opset=12, reference=[expected])


def test_a_folded_batch_normalization_before_opset_14_does_not_train():
    x, k, s = normal(1), normal(3, 2), np.float32([1, 2])
    nodes = "n = BatchNormalization <epsilon=0.5> (k, s, s, s, s) y = Add(x, n)"

    check(nodes, x, k=k, s=s, opset=9, reference=[x + (k - s) / np.sqrt(s + 0.5) * s + s])


def test_a_branch_on_a_shape_is_folded():
    nodes = """
        n = Size(x) big = Greater(n, four)
        k = If(big) <then_branch = a () => (p) { p = Neg(two) },
                     else_branch = b () => (q) { q = Identity(two) }>
        y = Mul(x, k)
    """
    assert check(nodes, normal(5), four=np.int64(4), two=np.float32(2)) == ["multiply"]


def test_outputs_may_be_inputs_constants_or_the_same_value():
    check("y = Relu(x) z = Identity(y)", normal(3), outputs="y, z, x, c", c=ints(1, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_one_dimensional_network_keeps_its_dtype(dtype):
    nodes = """
        p = Pad(x, pads) c = Conv <strides=[2]> (p, w) n = BatchNormalization(c, s, b, b, s)
        r = Relu(n) m = MaxPool <kernel_shape=[2]> (r) y = GlobalAveragePool(m)
    """
    x, w, b = (normal(*shape).astype(dtype) for shape in [(2, 3, 9), (4, 3, 3), (4,)])

    check(nodes, x, pads=ints(0, 0, 1, 0, 0, 2), w=w, b=b, s=1 + b * b)


@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_a_network_with_constant_weights_runs_on_each_device(device_id):
    nodes = """
        c = Conv(x, w) n = BatchNormalization(c, s, b, b, s) r = Relu(n)
        j = Concat <axis=1> (r, extra) g = GlobalAveragePool(j) f = Flatten(g)
        y = Gemm <transB=1> (f, dense)
    """
    weights = {"w": normal(4, 3, 3, 3), "extra": normal(1, 4, 3, 3), "dense": normal(2, 8)}
    b = normal(4)

    check(nodes, normal(1, 3, 5, 5), device=device_id, b=b, s=1 + b * b, **weights)


def test_a_sum_of_halves_is_rounded_once():
    terms = {
        "a": np.float16([60000, 2048]),
        "b": np.float16([60000, 1]),
        "c": np.float16([-60000, 1]),
    }

    (y,) = load(build("y = Sum(a, b, c)", terms)).run(terms).values()

    assert (y.dtype, y.tolist()) == (np.float16, [60000, 2050])


def test_a_bound_of_clip_adds_no_axis():
    x, low = np.array(-1, np.float32), np.float32([0.5])

    check("y = Clip(x, low)", x, low=low, reference=[low.reshape(())])
