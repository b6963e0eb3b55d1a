"""Weights of 16, 8, 4 and 2 bits, and casts to and from the types of a byte or less."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_graphs import build, normal

from opkiln.onnx import load
from support.memory import heap_bytes

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def cast(device, x, dtype, attributes=""):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    proto = build(f"y = Cast<to={code}{attributes}>(x)", {"x": x}, opset=25)
    return load(proto, device=device.id)(x)


@pytest.mark.parametrize(  # A device takes seconds to build each type's code.
    "name", [FLOATS[0], *(pytest.param(name, marks=pytest.mark.long) for name in FLOATS[1:])]
)
def test_each_float16_rounds_to_the_nearest_code(device, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)].astype(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)

    saturated, plain = cast(device, x, dtype), cast(device, x, dtype, ", saturate=0")

    assert saturated.tobytes() == x.clip(-largest, largest).astype(dtype).tobytes()
    np.testing.assert_array_equal(cast(device, plain, np.float32), x.astype(dtype).astype("f4"))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_narrow_integers_wrap(device, name):
    dtype, x = np.dtype(getattr(ml_dtypes, name)), np.arange(-40, 40, dtype=np.int32)

    narrow = cast(device, x, dtype)

    assert narrow.dtype == dtype
    np.testing.assert_array_equal(cast(device, narrow, np.int32), x.astype(dtype).astype(np.int32))


def packed(codes, bits):
    codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % (8 // bits))])
    items = codes.reshape(len(codes), -1, 8 // bits) << np.arange(0, 8, bits)
    return items.sum(-1).astype(np.uint8)


def n_bits(shape, n, bits=4, block=32, zeros=None, after="y = Identity(p)"):
    """Return the model, and the weights that it stands for."""
    k, rng = shape[-1], np.random.default_rng(n)
    blocks = -(-k // block)
    codes, scales = rng.integers(0, 2**bits, (n, blocks * block)), normal(n, blocks)
    offsets = (
        rng.integers(0, 2**bits, (n, blocks)) if zeros else np.full((n, blocks), 2 ** (bits - 1))
    )
    constants = {"b": packed(codes, bits).reshape(n, blocks, -1), "s": scales, "bias": normal(n)}
    constants["z"] = packed(offsets, bits) if zeros == "packed" else offsets.astype(np.float32)
    node = f"com.microsoft.MatMulNBits<K={k}, N={n}, bits={bits}, block_size={block}>"
    nodes = f"p = {node}(x, b, s, {'z' if zeros else ''}, , bias) {after}"
    proto = build(nodes, {"x": shape}, **constants)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto, ((codes - offsets.repeat(block, 1)) * scales.repeat(block, 1))[:, :k].T


def near(result, expected, tolerance=2e-6):
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize(
    ("shape", "n"), [((1, 96), 1100), ((1, 37), 5), ((2, 7, 600), 43)], ids=str
)
@pytest.mark.parametrize(
    ("bits", "block", "zeros"),
    [(4, 32, None), (4, 128, "packed"), (8, 16, "float"), (2, 16, "packed")],
)
def test_a_product_with_weights_in_blocks(device, shape, n, bits, block, zeros):
    proto, weights = n_bits(shape, n, bits, block, zeros, after="y = Relu(p)")
    x = normal(*shape)

    model = load(proto, device=device.id)

    near(model(x), np.maximum(x @ weights + normal(n), 0))
    assert [step.op for step in model.profile(x)] == ["block_matmul+add+relu"]


@pytest.mark.parametrize(("attribute", "value"), [("block_size", 24), ("K", 65), ("N", 0)])
def test_blocks_that_do_not_fit_are_refused_at_load(attribute, value):
    proto, _ = n_bits((None, 64), 8)
    next(a for a in proto.graph.node[0].attribute if a.name == attribute).i = value

    with pytest.raises(ValueError, match=f"MatMulNBits node 'p': .*{attribute}( is |=){value}"):
        load(proto)


@pytest.mark.parametrize(
    ("attributes", "shape"), [("axis=0, block_size=16", (3, 9)), ("axis=1", (9,)), ("axis=0", ())]
)
def test_a_dequantized_matrix_of_four_bits_stays_so(attributes, shape):
    w = np.arange(-180, 180).reshape(40, 9).astype(ml_dtypes.int4)
    x, scales, zeros = normal(5, 40), 2 + normal(*shape), np.ones(shape, ml_dtypes.int4)
    nodes = f"f = DequantizeLinear<{attributes}>(w, s, z) y = MatMul(x, f)"
    spread = scales.repeat(16, 0)[:40] if len(shape) == 2 else scales

    model = load(build(nodes, {"x": x}, opset=21, w=w, s=np.float32(scales), z=zeros))

    near(model(x), x @ ((w.astype(float) - 1) * spread))
    assert [step.op for step in model.profile(x)] == ["block_matmul"]


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_weights_under_float_activations(isa, half):
    x, w = normal(9, 300), normal(300, 43).astype(half)
    model = load(build("f = Cast<to=1>(w) y = MatMul(x, f)", {"x": x}, w=w))
    np.testing.assert_array_equal(
        model(x), load(build("y = MatMul(x, w)", {"x": x}, w=w.astype("f4")))(x)
    )


def test_half_products_pass_float32_between_them():
    x, w = normal(1, 8, 6, 6).astype("f2"), normal(8, 8, 1, 1).astype("f2")
    model = load(build("a = Conv(x, w) r = Relu(a) b = Conv(r, w) y = Add(b, r)", {"x": x}, w=w))
    first = np.maximum(np.einsum("nchw,fc->nfhw", x.astype("f8"), w[..., 0, 0]), 0)

    near(model(x).astype("f8"), np.einsum("nchw,fc->nfhw", first, w[..., 0, 0]) + first, 2**-11)


@pytest.mark.parametrize("bits", [4, 16])
def test_narrow_weights_stay_small(bits):
    side = 2048
    x = normal(4, side).astype("f2" if bits == 16 else "f4")
    half = build("y = MatMul(x, w)", {"x": x}, w=normal(side, side).astype("f2"))
    proto = half if bits == 16 else n_bits(x.shape, side, block=128)[0]
    before = heap_bytes()

    model = load(proto)
    model(x)

    assert heap_bytes() - before < 2.5 * side * side * bits / 8  # As read, and as packed.
