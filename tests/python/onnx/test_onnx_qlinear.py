"""ONNX Runtime's own quantized ops, against NumPy or the float ops that they stand for."""

import ml_dtypes
import numpy as np
import pytest
from numpy import float32 as f32
from numpy import int8 as i8
from numpy import uint8 as u8
from onnx import helper
from onnx_graphs import build, ints, normal

from opkiln.onnx import load


def codes(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def run(nodes, x, opset=21, **constants):
    proto = build(f"y = {nodes}", {"x": x}, opset=opset, **constants)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return load(proto)(x)


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(
    ("quantized", "plain"),
    [
        ("QLinearMul(x, s, z, w, s, , t, z)", "Mul(a, b)"),
        ("QLinearSigmoid(x, s, z, t, z)", "Sigmoid(a)"),
        ("QLinearLeakyRelu<alpha=0.25>(x, s, z, t, z)", "LeakyRelu<alpha=0.25>(a)"),
        ("QLinearSoftmax<opset=13, axis=1>(x, s, z, t, z)", "Softmax<axis=1>(a)"),
        ("QLinearSoftmax<opset=11, axis=2>(x, s, z, t, z)", "Softmax<axis=2>(a)"),
        ("QLinearConcat<axis=2>(t, z, x, s, z, w, s, o)", "Concat<axis=2>(a, b)"),
        ("QLinearWhere(c, x, s, z, w, s, o, t, z)", "Where(c, a, b)"),
        ("QLinearGlobalAveragePool<channels_last=0>(x, s, z, t, z)", "GlobalAveragePool(a)"),
        (
            "QLinearAveragePool<kernel_shape=[2,2]>(x, s, z, t, z)",
            "AveragePool<kernel_shape=[2,2]>(a)",
        ),
    ],
    ids=lambda text: text[:14],
)
def test_an_op_is_the_plain_one_between_a_pair(dtype, quantized, plain):
    x, w = codes(dtype, 2, 2, 3, 4, 4)
    constants = {"w": w, "c": w > 50, "s": f32(2**-7), "t": f32(2**-6), "z": dtype(99)}
    a, b = (x.astype(f32) - 99) / 128, w.astype(f32) / 128
    floats = run(
        plain.replace("a)", "x)").replace("a,", "x,"),
        a,
        11 if "=11" in quantized else 13,
        b=b,
        **constants,
    )
    info = np.iinfo(dtype)

    result = run(f"com.microsoft.{quantized}", x, o=dtype(0), **constants)

    expected = (np.rint(floats * 64) + 99).clip(info.min, info.max).astype(dtype)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("is_transposed", [0, 1])
@pytest.mark.parametrize("bias_shape", [(7,), (5, 1)])
def test_a_gemm(is_transposed, bias_shape):
    x, w, zeros = codes(u8, 5, 40), codes(i8, 40, 7), codes(i8, 7)
    bias, scales = 50 * codes("i4", *bias_shape), f32(2.0 ** -np.arange(5, 12))
    floats = ((x.astype(int) - 120) @ (w.astype(int) - zeros) + bias) * scales / 8
    x, w = (x.T, w.T) if is_transposed else (x, w)
    constants = {"w": w, "ws": scales, "wz": zeros, "b": bias, "s": f32(0.25), "z": u8(120)}
    node = f"com.microsoft.QGemm<alpha=0.5, transA={is_transposed}, transB={is_transposed}>"

    np.testing.assert_array_equal(run(f"{node}(x, s, z, w, ws, wz, b)", x, **constants), floats)
    np.testing.assert_array_equal(
        run(f"{node}(x, s, z, w, ws, wz, b, s, z)", x, **constants),
        (np.rint(floats * 4) + 120).clip(0, 255),
    )


@pytest.mark.parametrize(("along", "axis"), [(0, 1), (1, 0), (-1, 1)])
def test_gathering_from_a_table_in_blocks(along, axis):
    table, indices = codes(i8, 40, 40).astype(ml_dtypes.int4), ints(3, -1, 17, 39).reshape(2, 2)
    scales = normal(40, 3) if axis else normal(3, 40)
    zeros = codes(i8, *scales.shape).astype(ml_dtypes.int4)
    s, z = (v.astype(f32).repeat(16, axis)[:40, :40] for v in (scales, zeros))
    attributes = f"gather_axis={along}, quantize_axis={axis}, block_size=16"

    node = f"com.microsoft.GatherBlockQuantized<{attributes}>(w, x, s, z)"
    result = run(node, indices, w=table, s=scales, z=zeros)

    np.testing.assert_array_equal(result, ((table.astype(f32) - z) * s).take(indices, along))


@pytest.mark.parametrize("zero", ["", "z"])
def test_gathering_from_a_table_of_packed_bytes(zero):
    table, zeros, scales = codes(u8, 5, 24), codes(u8, 5, 2), normal(5, 3)
    w, z = (np.stack([v & 15, v >> 4], -1).reshape(5, -1).astype(f32) for v in (table, zeros))
    expected = (w - (z[:, :3].repeat(16, 1) if zero else 8)) * scales.repeat(16, 1)

    node = f"com.microsoft.GatherBlockQuantized<block_size=16>(w, x, s{zero and ', z'})"
    result = run(node, ints(4, 0), w=table, s=scales, z=zeros)

    np.testing.assert_array_equal(result, expected[[4, 0]])


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_an_lstm(shape):
    x, w, r = normal(4, 2, 5), codes(i8, 2, 5, 12), codes(i8, 2, 3, 12)
    scales, zeros, bias = normal(*shape) / 200, codes(i8, *shape), normal(2, 24)
    floats = {
        name: (v.mT.astype(f32) - zeros.reshape(2, -1, 1)) * scales.reshape(2, -1, 1)
        for name, v in (("w", w), ("r", r))
    }
    attributes = '<hidden_size=3, direction="bidirectional">'

    node = f"com.microsoft.DynamicQuantizeLSTM{attributes}(x, w, r, b, , , , , s, z, s, z)"
    result = run(node, x, w=w, r=r, b=bias, s=scales, z=zeros)

    np.testing.assert_array_equal(result, run(f"LSTM{attributes}(x, w, r, b)", x, b=bias, **floats))


def test_attention():
    x, w, scales = codes(u8, 2, 3, 8), codes(i8, 8, 24), normal(24) / 200
    constants = {"b": normal(24), "m": np.int32([3, 2])}
    plain = "com.microsoft.Attention<num_heads=2>(x, w, b, m)"

    node = "com.microsoft.QAttention<num_heads=2>(x, w, b, s, ws, m, z)"
    result = run(node, x, w=w, s=f32(2**-7), ws=scales, z=u8(100), **constants)

    expected = run(plain, (x.astype(f32) - 100) / 128, w=w * scales, **constants)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("QLinearMul(x, s, z, x)", "lacks an operand or a scale"),
        ("QLinearSigmoid(x, v, z, s, z)", "must be a scalar"),
        ("QLinearConcat<axis=0>(s, z, x, s, z, x)", "must come with a scale"),
        ("QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)", "channels_last=1"),
        ("QGemm(x, s, z, w, v, z)", "b_scale has shape"),
        ("GatherBlockQuantized(w, i, v)", "does not fit axis 1"),
        ("GatherBlockQuantized<quantize_axis=2>(w, i, v)", "axis 2 is out of bounds"),
    ],
)
def test_what_does_not_fit_is_refused(node, message):
    constants = {"s": f32(1), "z": u8(0), "v": normal(5), "w": codes(u8, 4, 3), "i": ints(0)}
    with pytest.raises(ValueError, match=message):
        run(f"com.microsoft.{node}", codes(u8, 2, 4), **constants)
