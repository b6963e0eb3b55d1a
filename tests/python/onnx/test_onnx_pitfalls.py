"""Small models of the kinds on which other runtimes have gone wrong, with the right values."""

import math

import numpy as np
import pytest
from onnx_graphs import build, ints, normal

from opkiln.onnx import load
from support import devices

NAN, INF, LOWEST = math.nan, math.inf, np.finfo(np.float32).min
MIN64, MAX64 = -(2**63), 2**63 - 1
X, W = normal(1, 4, 6, 6), normal(4, 4, 3, 3)
# Building all these kernels takes a device two minutes.
ACCELERATORS = [pytest.param(d.id, marks=pytest.mark.long) for d in devices.accelerators()]


@pytest.fixture(params=["cpu", *ACCELERATORS])
def device_id(request):
    return request.param


@pytest.fixture
def run(device_id):
    """Run nodes on an array `x`, or on a dict of inputs. The other arguments are `build`'s."""

    def run(nodes, x, **options):
        inputs = x if isinstance(x, dict) else {"x": x}
        return load(build(nodes, inputs, **options), device=device_id)(*inputs.values())

    return run


@pytest.fixture
def on_rows(run):
    """Run nodes on vectors `x` and `z`, as rows of matrices, which cannot be taken for settings."""

    def on_rows(nodes, *vectors, **options):
        rows = {name: vector[None] for name, vector in zip("xz", vectors, strict=False)}
        return run(nodes, rows, **options)[0]

    return on_rows


def same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


def near(result, expected, rtol=2e-5, atol=None):
    assert (result.shape, result.dtype) == (np.shape(expected), np.float32)
    np.testing.assert_allclose(result, expected, rtol, rtol if atol is None else atol)


def conv(x, w, pads=(0, 0), stride=1):
    x = np.pad(x.astype(np.float64), ((0, 0), (0, 0), pads, pads))
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows[:, :, ::stride, ::stride], w)


def conv_transpose(x, w):
    """With a stride of 2, before any cropping."""
    (batch, _, side, _), (_, filters, taps, _) = x.shape, w.shape
    y = np.zeros((batch, filters, 2 * side - 2 + taps, 2 * side - 2 + taps))
    for i, j in np.ndindex(side, side):
        patch = np.einsum("nc,ckij->nkij", x[:, :, i, j].astype(np.float64), w)
        y[:, :, 2 * i : 2 * i + taps, 2 * j : 2 * j + taps] += patch
    return y


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x):
    x = x.astype(np.float64)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def test_a_half_model_may_have_float_ends_and_unsorted_casts(run):
    x, w = X.astype(np.float16), W.astype(np.float16)

    y = run("q = Conv(p, w) p = Cast <to=10> (x) y = Cast <to=1> (q)", X, opset=13, w=w)

    near(y, conv(x, w), 1e-2)


def resized(run, values, attributes, size=None, scale=None):
    setting = ints(1, 1, 1, size) if size else np.float32([1, 1, 1, scale])
    inputs = 'x, "", "", setting' if size else 'x, "", setting'
    x = np.float32(values).reshape(1, 1, 1, -1)
    return run(f"y = Resize <{attributes}> ({inputs})", x, setting=setting)[0, 0, 0]


@pytest.mark.parametrize("tie", ["ceil", "floor"])
@pytest.mark.parametrize(("length", "size"), [(4, 2), (20, 6), (28, 6)])
def test_resize_finds_exact_ties(run, tie, length, size):
    # From 28 to 6, outputs 1 and 4 lie at 6.5 and 20.5 exactly.
    scaled = (2 * np.arange(size) + 1) * length - size  # The position, times 2 * size.
    index = (scaled + size) // (2 * size) if tie == "ceil" else -((size - scaled) // (2 * size))

    y = resized(run, range(length), f'nearest_mode="round_prefer_{tie}"', size)

    same(y, np.float32(index))


def test_resize_places_its_samples_by_the_given_scale(run):
    # 3 * 1.5 gives 4 outputs, placed by 1.5 and not by 4 / 3.
    near(resized(run, [0, 3, 6], 'mode="linear"', scale=1.5), [0, 1.5, 3.5, 5.5])


@pytest.mark.parametrize(("exclude", "expected"), [(1, [40 / 7, 20, 240 / 7]), (0, [5, 20, 35])])
def test_antialiasing_excludes_or_repeats_the_border(run, exclude, expected):
    attributes = f'mode="linear", antialias=1, exclude_outside={exclude}'

    near(resized(run, range(0, 48, 8), attributes, 3), expected)


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        (6, 0, -1, [6, 5, 4, 3, 2, 1]),
        (5, 1, -3, [5, 2]),
        (0, 5, -1, []),
        (99, -99, -2, [6, 4, 2, 0]),
    ],
)
def test_slice_clamps_the_bounds_of_negative_steps(run, start, end, step, expected):
    x = np.arange(14, dtype=np.float32).reshape(2, 7)
    settings = {"start": ints(start), "end": ints(end), "axis": ints(-1), "step": ints(step)}

    same(run("y = Slice(x, start, end, axis, step)", x, **settings)[0], np.float32(expected))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_gather_counts_negative_indices_from_the_end(run, kind):
    table, indices = normal(5, 3), np.array([[-1, 0], [-5, 4]], kind)

    same(run("y = Gather(table, x)", indices, table=table), table[indices])
    same(run("y = Gather <axis=-1> (x, i)", {"x": table, "i": np.array(-2, kind)}), table[:, -2])


def test_casts_to_integers_truncate_saturate_and_wrap(on_rows):
    x = np.float32([-2.9, -0.5, 1.5, 2.5, 2147483520, NAN, INF, -1e20])
    expected = np.int32([-2, 0, 1, 2, 2147483520, 0, 2**31 - 1, -(2**31)])

    same(on_rows("y = Cast <to=6> (x)", x), expected)
    same(on_rows("y = Cast <to=3> (x)", ints(200, -129, 2**40 + 5)), np.int8([-56, 127, 5]))


def test_only_zeros_are_cast_to_false(on_rows):
    y = on_rows("y = Cast <to=9> (x)", np.float32([NAN, -0.0, 1e-30, 256]))

    same(y, np.array([True, False, True, True]))


def test_a_cast_to_half_rounds_once(on_rows):
    x = np.float32([65519, 65520, -1e9, 2049, 2051, 2**-25, 1.5 * 2**-25, 2**-15, NAN])
    expected = np.float16([65504, INF, -INF, 2048, 2052, 0, 2**-24, 2**-15, NAN])

    same(on_rows("y = Cast <to=10> (x)", x), expected)
    same(on_rows("y = Cast <to=10> (x)", np.float64([2049 + 2**-30])), np.float16([2050]))


@pytest.mark.parametrize(
    ("op", "expected"), [("Div", [2, 0, -(2**31)]), ("Mod", [0, 0, 0]), ("Mod <fmod=1>", [0, 0, 0])]
)
def test_awkward_divisions_of_int32_do_not_trap(on_rows, op, expected):
    y = on_rows(f"y = {op} (x, z)", np.int32([6, 1, -(2**31)]), np.int32([3, 0, -1]))

    same(y, np.int32(expected))


def test_mod_has_the_sign_of_the_divisor_and_fmod_that_of_the_dividend(on_rows):
    a, b = ints(7, -7, 7, -7, 6, 2**60 + 1), ints(3, 3, -3, -3, -3, 2)

    same(on_rows("y = Mod(x, z)", a, b), ints(1, 2, -2, -1, 0, 1))
    same(on_rows("y = Mod <fmod=1> (x, z)", a, b), ints(1, -1, 1, -1, 0, 1))


def test_a_negative_base_has_whole_powers(on_rows):
    bases, exponents = np.float32([[-3, -2, -2, -4, 0, NAN], [2, 3, -2, 0.5, 0, 0]])

    near(on_rows("y = Pow(x, z)", bases, exponents), [9, -8, 0.25, NAN, 1, 1], 1e-6, 0)
    cubes = on_rows("y = Pow(x, three)", np.float32([-2, 0, 5]), three=np.float32(3))
    near(cubes, [-8, 0, 125], 1e-6, 0)


@pytest.mark.parametrize(("keeps", "shape"), [(0, (2,)), (1, (2, 1))])
@pytest.mark.parametrize(
    ("op", "identity"), [("Sum", 0), ("Prod", 1), ("Max", -INF), ("Min", INF), ("L2", 0)]
)
def test_an_empty_axis_reduces_to_the_identity(run, op, identity, keeps, shape):
    y = run(f"y = Reduce{op} <keepdims={keeps}> (x, axes)", normal(2, 0), axes=ints(-1))

    same(y, np.full(shape, identity, np.float32))


@pytest.mark.parametrize(("op", "expected"), [("Sum", 0.3 * 2**23), ("Mean", 0.3)])
def test_a_long_sum_does_not_drift(on_rows, op, expected):
    near(on_rows(f"y = Reduce{op}(x)", np.full(2**23, 0.3, np.float32)), [expected], 1e-5, 0)


def test_log_sum_exp_does_not_overflow(run):
    x = np.float32([[300, 300, -INF], [-300, -300, -300], [0, 1000, 0]])

    y = run("y = ReduceLogSumExp <keepdims=0> (x, axes)", x, axes=ints(1))

    near(y, [300 + math.log(2), -300 + math.log(3), 1000], 1e-6)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_position_of_an_extreme_is_that_of_the_first_nan(run, op):
    x = normal(3, 70)
    x[0, 33] = x[1, [5, 69]] = x[2] = NAN

    same(run(f"y = {op} <axis=1, keepdims=0> (x)", x), ints(33, 5, 0))


@pytest.mark.parametrize(
    ("x", "largest", "expected"),
    [
        (np.float32(np.arange(300) % 3), 1, [2, 5, 8, 11]),
        (np.float32(np.arange(300) % 3), 0, [0, 3, 6, 9]),
        (ints(MIN64, 0, MAX64, MAX64 - 1), 1, [2, 3, 1]),
    ],
)
def test_top_k_is_exact_and_its_ties_take_the_lower_index(run, x, largest, expected):
    nodes = f"y, i = TopK <largest={largest}> (x, k)"

    values, indices = run(nodes, x[None], outputs="y, i", k=ints(len(expected)))

    same(indices[0], ints(*expected))
    same(values[0], x[expected])


def test_a_layer_norm_survives_a_large_mean(run):
    x = np.float32([30000 + np.arange(64) % 4, np.full(64, 777)])

    near(run("y = LayerNormalization(x, g)", x, g=np.ones(64, np.float32)), layer_norm(x), 1e-3)


@pytest.mark.parametrize("shape", [(4,), (4, 1), (2, 1, 1)], ids=str)
def test_a_spelled_out_layer_norm_takes_a_scale_of_any_shape(run, shape):
    nodes = """
        m = ReduceMean <axes=[-1]> (x) d = Sub(x, m) s = Pow(d, two) v = ReduceMean <axes=[-1]> (s)
        e = Add(v, tiny) r = Sqrt(e) n = Div(d, r) y = Mul(g, n)
    """
    x, g = normal(4, 4), normal(*shape)

    y = run(nodes, x, opset=13, two=np.float32(2), tiny=np.float32(1e-5), g=g)

    near(y, layer_norm(x) * g)


def test_tanh_and_its_gelu_saturate(on_rows):
    x = np.tile(np.float32([-1e15, -60, -12, 12, 60, 1e15]), 7)
    with_infinities = np.append(x, np.float32([INF, -INF]))

    near(on_rows('y = Gelu <approximate="tanh"> (x)', x), np.maximum(x, 0), 1e-5)
    y = on_rows("y = Tanh(x)", with_infinities)
    near(y, np.sign(with_infinities), 3e-7)
    assert np.abs(y).max() <= 1


Q, K, V = normal(3, 1, 2, 4, 8)
SCORES = Q.astype(np.float64) @ K.mT / math.sqrt(8)


def spelled_out(masking):
    return f"""
        t = Transpose <perm=[0, 1, 3, 2]> (k) p = MatMul(q, t) s = Div(p, root)
        {masking} y = MatMul(a, v)
    """


def attended(run, nodes, mask):
    constants = {"root": np.float32(math.sqrt(8)), "minus": np.float32(-INF), "zero": np.float32(0)}
    return run(nodes, {"q": Q, "k": K, "v": V, "mask": mask}, opset=23, **constants)


def test_a_row_that_is_masked_with_the_lowest_float_is_uniform(run):
    mask = np.triu(np.full((4, 4), LOWEST), 1)
    mask[0] = LOWEST

    y = attended(run, spelled_out("m = Add(s, mask) a = Softmax(m)"), mask)

    near(y[:, :, 0], V.mean(2))
    near(y, softmax(np.where(mask < 0, LOWEST, SCORES)) @ V)


@pytest.mark.parametrize(
    "nodes",
    [
        spelled_out("m = Where(mask, s, minus) e = Softmax(m) n = IsNaN(e) a = Where(n, zero, e)"),
        "y = Attention(q, k, v, mask)",
    ],
    ids=["exporters-guard", "op"],
)
def test_a_row_that_keeps_nothing_gives_zeros(run, nodes):
    keep = np.tril(np.ones((4, 4), bool), -1)

    y = attended(run, nodes, keep)

    near(y[:, :, 0], np.zeros((1, 2, 8)))
    near(y[:, :, 1:], softmax(np.where(keep, SCORES, -INF)[:, :, 1:]) @ V)


@pytest.mark.parametrize(("mode", "kept"), [("UPPER", slice(0, 12)), ("LOWER", slice(1, 13))])
def test_a_same_transposed_convolution_crops_the_right_side(run, mode, kept):
    y = run(f'y = ConvTranspose <auto_pad="SAME_{mode}", strides=[2, 2]> (x, w)', X, w=W)

    near(y, conv_transpose(X, W)[:, :, kept, kept])


@pytest.mark.parametrize("groups", [1, 2])
def test_a_batch_norm_after_a_transposed_convolution_goes_by_its_filters(run, groups):
    nodes = f"""
        p = ConvTranspose <strides=[2, 2], group={groups}> (x, w)
        y = BatchNormalization(p, g, b, m, v)
    """
    w = normal(4, 4 // groups, 2, 2)  # The filters lie on axis 1, not 0.
    g, b, m, v = normal(4, 4, 1, 1)
    v = v * v + 0.5
    p = np.concatenate([*map(conv_transpose, np.split(X, groups, 1), np.split(w, groups))], 1)

    y = run(nodes, X, w=w, g=g.ravel(), b=b.ravel(), m=m.ravel(), v=v.ravel())

    near(y, (p - m) / np.sqrt(v + 1e-5) * g + b)


@pytest.mark.parametrize(("x", "w", "c"), [(1e-20, 1e20, 1e20), (1e30, 1e-25, 1e-25)])
def test_an_extreme_scale_is_kept_out_of_the_weights(run, x, w, c):
    w, c = np.float32([[w], [w]]), np.float32(c)

    y = run("p = MatMul(x, w) y = Mul(p, c)", np.float32([[x, 0]]), w=w, c=c)

    near(y, np.float32([[x, 0]]) @ w * c, atol=0)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_sample_outside_the_image_reads_none_of_it(run, mode):
    grid = np.float32([[[[-5, -5], [5, 0], [INF, 0], [0, -INF], [1e30, 1e30]]]])

    y = run(f'y = GridSample <mode="{mode}"> (x, g)', np.full((1, 1, 2, 2), NAN, "f4"), g=grid)

    same(y, np.zeros((1, 1, 1, 5), "f4"))


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [MIN64, MAX64])
def test_a_far_diagonal_keeps_all_or_nothing(run, upper, k):
    x = normal(2, 3)

    y = run(f"y = Trilu <upper={upper}> (x, k)", x, k=np.int64(k))

    same(y, x if (k < 0) == upper else np.zeros_like(x))


def test_the_backward_half_of_an_lstm_starts_at_each_sequences_own_end(run):
    x, w, r, b = normal(4, 2, 3), normal(2, 8, 3), normal(2, 8, 2), normal(2, 16)
    lengths, states, last = np.int32([4, 2]), np.zeros((4, 2, 2, 2)), np.zeros((2, 2, 2))
    for way, item in np.ndindex(2, 2):
        h = c = np.zeros(2)
        for t in range(lengths[item])[:: -1 if way else 1]:
            i, o, f, g = np.split(w[way] @ x[t, item] + r[way] @ h + b[way, :8] + b[way, 8:], 4)
            c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            states[t, way, item] = last[way, item] = h = np.tanh(c) / (1 + np.exp(-o))
    nodes = 'y, h = LSTM <hidden_size=2, direction="bidirectional"> (x, w, r, b, n)'

    y, h = run(nodes, {"x": x, "n": lengths}, outputs="y, h", w=w, r=r, b=b)

    near(y, states)
    near(h, last)


def test_the_branches_of_an_if_may_differ_in_rank(device_id):
    """PyTorch's TorchScript exporter writes `squeeze(1)` so, if that axis is dynamic."""
    nodes = """
        s = Shape(x) n = Gather(s, one) c = Equal(n, one)
        y = If(c) <then_branch = a () => (p) { p = Squeeze(x, one) },
                   else_branch = b () => (q) { q = Identity(x) }>
    """
    model = load(build(nodes, {"x": (2, "n")}, one=ints(1)), device=device_id)

    same(model(np.float32([[1], [2]])), np.float32([1, 2]))
    same(model(normal(2, 3)), normal(2, 3))  # The other branch would be an error here.


def test_a_shape_follows_the_data_from_call_to_call(device_id):
    nodes = "m = Greater(x, zero) i = NonZero(m) t = Transpose(i) p = GatherND(x, t) y = Add(p, p)"
    model = load(build(nodes, {"x": (2, 3)}, zero=np.float32(0)), device=device_id)

    for x in np.float32([[[-1, 2, -3], [4, -5, 6]], -np.ones((2, 3)), np.ones((2, 3))]):
        same(model(x), 2 * x[x > 0])


ON_CONSTANTS = {  # The opset, the constant, and the result.
    'Conv <auto_pad="VALID"> (c, w)': (13, X, conv(X, W)),
    'Conv <auto_pad="SAME_UPPER", strides=[2, 2]> (c, w)': (13, X, conv(X, W, (0, 1), 2)),
    "MaxPool <kernel_shape=[2, 2], pads=[0, 1, 0, 1]> (c)": (
        13,
        np.float32([[[[1, 2], [3, 4]]]]),
        [[[[3, 4, 4]]]],
    ),
    "GlobalMaxPool(c)": (13, X[0], X[0].max(2, keepdims=True)),
    "Unsqueeze <axes=[2, 0]> (c)": (11, X[0, 0], X[0, 0][None, :, None]),
    "Squeeze <axes=[-2, -1]> (c)": (11, X[:, :, :1, :1], X[:, :, 0, 0]),
    "Pad <pads=[0, -1, 0, 0]> (c)": (10, X[0, 0], X[0, 0, :, 1:]),
}


@pytest.mark.parametrize("node", ON_CONSTANTS)
def test_an_op_is_right_on_a_constant(run, node):
    opset, c, expected = ON_CONSTANTS[node]

    near(run(f"k = {node} y = Add(x, k)", np.float32([[0]]), opset=opset, c=c, w=W), expected)
