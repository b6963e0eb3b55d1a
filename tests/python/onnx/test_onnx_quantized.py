"""Integer kernels give exactly what unfused integer arithmetic does, everywhere."""

import numpy as np
import pytest
from ml_dtypes import int4
from numpy import float32 as f32
from numpy import int8 as i8
from numpy import uint8 as u8
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from onnx_graphs import build, check, ints, normal

from opkiln.onnx import load

pytestmark = pytest.mark.usefixtures("threads")
SIGNS = pytest.mark.parametrize(("x_type", "w_type"), [(u8, i8), (i8, i8), (u8, u8), (i8, u8)])


def integers(dtype, *shape):
    """Half of them are at the ends of the range, where a sum of pairs would saturate."""
    info = np.iinfo(dtype)
    rng = np.random.default_rng(shape)
    return (
        rng.integers(info.min - 128, info.max + 128, shape).clip(info.min, info.max).astype(dtype)
    )


def run(device, nodes, inputs, **constants):
    """Return the result, and the kernels that gave it."""
    proto = build(nodes, inputs, opset=21, **constants)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model = load(proto, device=device.id)
    steps = model.profile(*inputs.values())
    return model(*inputs.values()), [
        s.kernel.split(".")[0] for s in steps if "copy" not in s.kernel
    ]


def same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


def conv_sums(x, w, stride=1, pad=0, dilation=1, group=1):
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    extent = [(n - 1) * dilation + 1 for n in w.shape[2:]]
    cells = sliding_window_view(x, extent, (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]
    parts = zip(np.split(cells, group, 1), np.split(w.astype(np.int64), group), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", a, b) for a, b in parts], 1).astype("i4")


def geometry(stride=1, pad=0, dilation=1, group=1):
    return f"<strides={[stride] * 2}, pads={[pad] * 4}, dilations={[dilation] * 2}, group={group}>"


def requantized(v, zero, low=None, high=None):
    info = np.iinfo(zero.dtype)
    return (np.rint(v) + zero).clip(low or info.min, high or info.max).astype(zero.dtype)


@SIGNS
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (7, 67, 23), (101, 130, 81)])
def test_matrix_sums_are_exact(device, x_type, w_type, m, k, n):
    x, w, zeros = integers(x_type, 2, m, k), integers(w_type, k, n), integers(w_type, n)
    expected = (x.astype("i4") - 7) @ (w.astype("i4") - zeros)
    nodes = "y = MatMulInteger(x, w, z, zeros)"

    result, kernels = run(device, nodes, {"x": x}, w=w, z=x_type(7), zeros=zeros)

    same(result, expected)
    assert kernels == ["integer_conv"]
    same(run(device, nodes, {"x": x, "w": w, "z": x_type(7), "zeros": zeros})[0], expected)


def test_batches_and_a_zero_for_each_row(device):
    x, w, zeros = integers(u8, 3, 5, 9), integers(i8, 3, 9, 4), integers(u8, 5)
    expected = (x.astype("i4") - zeros[:, None]) @ w

    same(run(device, "y = MatMulInteger(x, w, zeros)", {"x": x, "w": w}, zeros=zeros)[0], expected)


def test_the_longest_sum_is_right_and_a_longer_one_is_refused(device):
    def product(k):
        constants = {"w": np.zeros((k, 3), u8), "z": u8(255)}
        return run(
            device, "y = MatMulInteger(x, w, , z)", {"x": np.full((9, k), 255, u8)}, **constants
        )

    same(product(33025)[0], np.full((9, 3), -33025 * 255**2, "i4"))
    with pytest.raises(ValueError, match="MatMulInteger node 'y': a sum of 33026 terms could pass"):
        product(33026)


WINDOWS = pytest.mark.parametrize(
    ("channels", "filter_shape", "options"),
    [
        (3, (19, 3, 7, 7), {"stride": 2, "pad": 3}),
        (37, (40, 37, 3, 3), {"pad": 2, "dilation": 2}),
        (20, (33, 20, 1, 1), {}),
        (20, (5, 20, 1, 1), {"stride": 2, "pad": 2}),
        (10, (14, 5, 2, 3), {"group": 2}),
        (75, (75, 1, 3, 3), {"group": 75, "pad": 1}),
        (16, (16, 1, 5, 5), {"group": 16, "pad": 2, "stride": 2}),
        (4, (8, 1, 3, 3), {"group": 4}),
    ],
    ids=str,
)


@WINDOWS
@pytest.mark.parametrize(("x_type", "w_type"), [(u8, i8), (i8, u8)])
def test_a_quantized_convolution(device, channels, filter_shape, options, x_type, w_type):
    filters = filter_shape[0]
    x, w = integers(x_type, 2, channels, 9, 11), integers(w_type, *filter_shape)
    zeros, bias = integers(w_type, filters), (5000 * normal(filters)).astype("i4")
    sums = conv_sums(x.astype(int) - 9, w.astype(int) - zeros[:, None, None, None], **options)
    scales, step = 0.01 + np.abs(normal(filters)) / 50, f32(np.abs(sums).max() / 9000)
    constants = {"w": w, "xz": x_type(9), "wz": zeros, "xs": f32(0.3), "ws": scales}
    constants |= {"ys": step, "yz": x_type(100), "b": bias}
    v = (sums.astype(f32) + bias.astype(f32)[:, None, None]) * (f32(0.3) * scales / step)[
        :, None, None
    ]
    expected = requantized(v, x_type(100))
    attributes = geometry(**options)
    paired = f"""a = DequantizeLinear(x, xs, xz) f = DequantizeLinear<axis=0>(w, ws, wz)
        s = Mul(xs, ws) d = DequantizeLinear<axis=0>(b, s) c = Conv{attributes}(a, f, d)
        y = QuantizeLinear(c, ys, yz)"""

    same(run(device, f"y = ConvInteger{attributes}(x, w, xz, wz)", {"x": x}, **constants)[0], sums)
    for nodes in (f"y = QLinearConv{attributes}(x, xs, xz, w, ws, wz, ys, yz, b)", paired):
        result, kernels = run(device, nodes, {"x": x}, **constants)
        same(result, expected)
        assert kernels == ["integer_conv"]
    assert len(np.unique(expected)) > 50


@pytest.mark.parametrize("shape", [(2, 3, 11), (1, 3, 4, 5, 4)])
def test_signals_and_volumes(shape):
    constants = {"w": integers(i8, 4, 3, *[2] * (len(shape) - 2)), "z": u8(3)}
    check("y = ConvInteger(x, w, z)", integers(u8, *shape), **constants)


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("skip_shape", [(2, 21, 5, 6), (1, 21, 1, 6)], ids=["whole", "broadcast"])
def test_a_residual_block_stays_in_eight_bits(device, dtype, skip_shape):
    x, skip, w = (
        integers(dtype, 2, 8, 5, 6),
        integers(dtype, *skip_shape),
        integers(i8, 21, 8, 1, 1),
    )
    xs, ws, cs, ks, ys = f32([0.1, 0.01, 0.7, 0.3, 0.9])
    nodes = """a = DequantizeLinear(x, xs, z) f = DequantizeLinear(w, ws) c = Conv(a, f)
        q = QuantizeLinear(c, cs, z) d = DequantizeLinear(q, cs, z)
        e = DequantizeLinear(skip, ks, z)
        s = Add(e, d) r = Relu(s) t = QuantizeLinear(r, ys, z) u = DequantizeLinear(t, ys, z)
        p = MaxPool<kernel_shape=[1, 2]>(u) y = QuantizeLinear(p, ys, z)"""
    zero = dtype(40)
    own = requantized(conv_sums(x.astype(int) - 40, w).astype(f32) * (xs * ws / cs), zero)
    total = (own.astype(f32) - 40) * (cs / ys) + (skip.astype(f32) - 40) * (ks / ys)
    expected = requantized(total, zero, low=40)
    constants = {"w": w, "z": zero, "xs": xs, "ws": ws, "cs": cs, "ks": ks, "ys": ys}

    result, kernels = run(device, nodes, {"x": x, "skip": skip}, **constants)

    same(result, np.maximum(expected[..., 1:], expected[..., :-1]))
    assert (kernels == ["integer_conv", "pool"]) == (skip_shape == own.shape)


def test_a_gemm_between_pairs_with_a_clip(device):
    x, w, bias = integers(u8, 5, 2, 20), integers(i8, 30, 40), 999 * ints(*range(30)).astype("i4")
    nodes = """a = DequantizeLinear(x, xs, z) v = Flatten(a) f = DequantizeLinear(w, ws)
        d = DequantizeLinear(b, bs) g = Gemm<transB=1>(v, f, d) c = Clip(g, low, high)
        y = QuantizeLinear(c, ys, z)"""
    constants = {"xs": f32(0.5), "ws": f32(2**-12), "bs": f32(2**-13), "ys": f32(0.125)}
    constants |= {"w": w, "b": bias, "z": u8(128), "low": f32(-1), "high": f32(6)}
    sums = (x.reshape(5, 40).astype("i4") - 128) @ w.T + bias

    result, kernels = run(device, nodes, {"x": x}, **constants)

    same(result, requantized(sums / 1024, u8(128), 120, 176))
    assert kernels == ["integer_conv"]


def test_an_average_pool_and_an_addition(device):
    x = integers(u8, 1, 11, 6, 8)
    sums = conv_sums(x.astype(int) - 5, np.ones((11, 1, 2, 2)), stride=2, group=11)
    pooled = requantized(sums / 8, u8(5))
    nodes = """a = DequantizeLinear(x, s, z) p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(a)
        q = QuantizeLinear(p, t, z) y = com.microsoft.QLinearAdd(q, t, z, q, s, , t, z)"""

    result, kernels = run(device, nodes, {"x": x}, s=f32(0.25), t=f32(0.5), z=u8(5))

    same(result, requantized(pooled * 1.5 - 5, u8(5)))
    assert kernels == ["integer_conv", "map"]


def dynamic(x):
    low, high = min(x.min(initial=0), f32(0)), max(x.max(initial=0), f32(0))
    scale = (high - low) / f32(255) or f32(1)
    zero = u8(np.rint(-low / scale))
    return requantized(x / scale, zero).astype("i4") - zero, scale


@pytest.mark.parametrize(
    "x", [normal(3, 70), normal(2, 1000, 70), np.zeros((2, 70), f32), normal(0, 70)], ids=np.shape
)
@pytest.mark.parametrize(
    "nodes",
    [
        """q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, z) f = Cast<to=1>(i)
        t = Mul(s, ws) m = Mul(f, t) p = Add(b, m)""",
        "p = com.microsoft.DynamicQuantizeMatMul(x, w, ws, , b)",
        """q, s, z = DynamicQuantizeLinear(x)
        p = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, , b)""",
    ],
    ids=["spelled", "dynamic", "to_float"],
)
def test_dynamic_quantization(device, nodes, x):
    w, scales, bias = integers(i8, 70, 70), np.abs(normal(70)), normal(1, 70)[0]
    centred, scale = dynamic(x)
    expected = np.abs((centred @ w).astype(f32) * (scale * scales) + bias + x)

    result, _ = run(device, f"{nodes} r = Add(p, x) y = Abs(r)", {"x": x}, w=w, ws=scales, b=bias)

    same(result, expected)


@pytest.mark.parametrize("dtype", [u8, i8, np.int16])
def test_quantizing_rounds_to_even_and_saturates(device, dtype):
    x = np.tile(f32([0.125, 0.375, -0.375, 1e9, -1e9, np.inf, 3.1, -0.0, 17]), 40)
    result, _ = run(device, "y = QuantizeLinear(x, s, z)", {"x": x}, s=f32(0.25), z=dtype(11))
    same(result, requantized(x * 4, dtype(11)))


def test_scales_by_block_with_a_ragged_end(device):
    x, scales = integers(i8, 2, 7, 3), normal(2, 3, 3)
    result, _ = run(device, "y = DequantizeLinear<block_size=3>(x, s)", {"x": x}, s=scales)
    same(result, x * scales.repeat(3, 1)[:, :7])


def test_a_bias_may_have_an_empty_name():
    constants = {"w": integers(i8, 4, 3, 1, 1), "s": f32(2**-7), "u": u8(99), "z": i8(0)}
    check('y = QLinearConv(x, s, u, w, s, z, s, u, "")', integers(u8, 1, 3, 2, 2), **constants)


def test_an_unsupported_op_before_a_dynamic_product_is_named(device):
    nodes = "a = com.microsoft.Unknown(x) y = com.microsoft.DynamicQuantizeMatMul(a, w, s)"
    with pytest.raises(ValueError, match=r"not supported: com\.microsoft\.Unknown"):
        run(device, nodes, {"x": normal(2, 4)}, w=W, s=f32(1))


W = integers(i8, 4, 3)


@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        ("y = DequantizeLinear(x, s)", {"s": normal(3)}, r"scale has shape \(3,\)"),
        ("y = DequantizeLinear(x, s, z)", {"s": f32(1), "z": i8(0)}, "dtype of x, uint8"),
        ("y = DequantizeLinear<axis=0, block_size=2>(w, s)", {"s": normal(3, 3)}, "in blocks of 2"),
        ("y = DequantizeLinear<block_size=-1>(w, s)", {"s": f32(1)}, "block_size is -1"),
        ("y = MatMulInteger(x, w, , z)", {"z": integers(i8, 2)}, "1 or 3 values"),
        ("y = QLinearMatMul(x, s, u, w, t, z, s, u)", {"t": normal(4)}, "b_scale has shape"),
        ("y = QLinearMatMul(x, s, u, w, t, z, s, u)", {"t": normal(3, 1)}, "along the columns"),
        ("y = QLinearMatMul(w, t, z, w, s, z, s, u)", {"t": normal(3)}, "a_scale has shape"),
        ("y = QLinearMatMul(x, s, u, w, s, z, s, s)", {}, "y_zero_point has dtype float32"),
        ("y = QLinearMatMul(x, s, u, w, s, z, s, t)", {"t": np.ones((), int4)}, "dtype int4"),
        ("y = QLinearConv(x, s, u, w, s, z, s, t)", {"t": np.int16(1)}, "dtype int16"),
        ("y = ConvInteger(x, z)", {}, "with no window"),
        ("y = DequantizeLinear(x, z)", {}, "the scale is int8"),
    ],
)
def test_parameters_that_do_not_fit_are_refused_at_load(nodes, constants, message):
    constants = {"w": W, "s": f32(1), "u": u8(0), "z": i8(0)} | constants
    proto = build(nodes, {"x": np.zeros((2, 4), u8)}, opset=21, **constants)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"

    with pytest.raises(ValueError, match=f"^load: .* node 'y': .*{message}"):
        load(proto)
