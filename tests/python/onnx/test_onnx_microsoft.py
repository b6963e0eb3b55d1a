"""What ONNX Runtime's optimiser leaves in a file, against the plain ops or NumPy."""

import math

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_graphs import build, normal

from opkiln.onnx import load

BATCH, LENGTH, HEADS, WIDTH = 2, 3, 2, 8
X = normal(BATCH, LENGTH, WIDTH)
SCALE, SHIFT, BIAS = normal(3, WIDTH)


def compare(nodes, inputs, *expected, opset=17, outputs="y", **constants):
    proto = build(nodes, inputs, opset=opset, outputs=outputs, **constants)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for result, wanted in zip(load(proto).run(inputs).values(), expected, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * SCALE + SHIFT


@pytest.mark.parametrize(
    ("node", "function"),
    [
        ("Gelu(x)", gelu),
        ("BiasGelu(x, b)", lambda x: gelu(x + BIAS)),
        ("FastGelu(x)", lambda x: x / 2 * (1 + np.tanh(0.79788456 * (x + 0.044715 * x**3)))),
        ("QuickGelu(x)", lambda x: x / (1 + np.exp(-1.702 * x))),
        ("QuickGelu <alpha=1.0> (x)", lambda x: x / (1 + np.exp(-x))),
        ("FusedMatMul <alpha=0.5, transB=1> (x, x)", lambda x: x @ x.mT / 2),
        ("FusedMatMul <transA=1> (x, x)", lambda x: x.mT @ x),
        (
            "FusedMatMul <transBatchA=1, transBatchB=1, transB=1> (x, x)",
            lambda x: np.einsum("ibk,jbk->bij", x, x),
        ),
    ],
)
def test_activations_and_products(node, function):
    compare(f"y = com.microsoft.{node}", {"x": X}, function(X), b=BIAS)


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ('"Relu"', lambda y: y.clip(0)),
        ('"Clip", activation_params=[-0.5, 2.0]', lambda y: y.clip(-0.5, 2)),
        ('"LeakyRelu", activation_params=[0.25]', lambda y: np.maximum(y, y / 4)),
        ('"HardSigmoid", activation_params=[0.25, 0.75]', lambda y: (y / 4 + 0.75).clip(0, 1)),
    ],
)
def test_fused_conv_adds_before_it_activates(activation, function):
    inputs, weights = {"x": X, "z": normal(BATCH, 4, WIDTH)}, {"w": normal(4, LENGTH, 3)}
    plain = build("y = Conv <pads=[1, 1]> (x, w)", inputs, **weights)
    expected = function(ReferenceEvaluator(plain).run(None, inputs)[0] + inputs["z"])

    nodes = f'y = com.microsoft.FusedConv <pads=[1, 1], activation={activation}> (x, w, "", z)'
    compare(nodes, inputs, expected, **weights)


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ('"Tanh"', np.tanh),
        ('"Softsign"', lambda y: y / (1 + abs(y))),
        ('"Softplus"', lambda y: np.logaddexp(0, y)),
        ('"ThresholdedRelu", activation_alpha=0.5', lambda y: y * (y > 0.5)),
        ('"Elu", activation_alpha=0.5', lambda y: np.where(y > 0, y, np.expm1(y) / 2)),
        (
            '"Selu", activation_alpha=0.5, activation_gamma=2.0',
            lambda y: np.where(y > 0, 2 * y, np.expm1(y)),
        ),
        ('"HardSigmoid", activation_beta=0.25', lambda y: (y / 5 + 0.25).clip(0, 1)),
        ('"ScaledTanh", activation_alpha=2.0, activation_beta=0.5', lambda y: 2 * np.tanh(y / 2)),
    ],
)
def test_fused_gemm(activation, function):
    w = normal(WIDTH, WIDTH)
    nodes = f"y = com.microsoft.FusedGemm <transB=1, alpha=0.5, activation={activation}> (x, w, b)"

    compare(nodes, {"x": X[0]}, function(X[0] @ w.T / 2 + BIAS), w=w, b=BIAS)


@pytest.mark.parametrize("opset", [11, 14])
def test_layer_norm_before_its_opset(opset):
    nodes = "y = LayerNormalization <axis=-1, epsilon=0.0, stash_type=1> (x, s, t)"

    compare(nodes, {"x": X}, layer_norm(X), opset=opset, s=SCALE, t=SHIFT)


@pytest.mark.parametrize("shape", [X.shape, (1, *X.shape[1:]), X.shape[1:]])
def test_skip_layer_norm(shape):
    inputs = {"x": X, "k": normal(*shape)}
    total = X + inputs["k"] + BIAS
    nodes = "y, m, d, z = com.microsoft.SkipLayerNormalization(x, k, s, t, b)"

    compare(nodes, inputs, layer_norm(total), total, outputs="y, z", s=SCALE, t=SHIFT, b=BIAS)


def test_skip_rms_norm():
    total = 2 * X + BIAS
    expected = total / np.sqrt((total**2).mean(-1, keepdims=True)) * SCALE
    nodes = "y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, s, b)"

    compare(nodes, {"x": X}, expected, s=SCALE, b=BIAS)


def test_embed_layer_norm_names_itself_for_a_bad_token():
    tables = {"w": normal(9, WIDTH), "p": normal(5, WIDTH), "s": SCALE, "t": SHIFT}
    ids, mask = np.int32([[3, 8, 0], [1, 1, 2]]), np.int32([[1, 1, 1], [1, 0, 0]])
    expected = layer_norm(tables["w"][ids] + tables["p"][:LENGTH]), mask.sum(1)
    nodes = 'y, n = com.microsoft.EmbedLayerNormalization(i, "", w, p, "", s, t, m)'

    compare(nodes, {"i": ids, "m": mask}, *expected, outputs="y, n", **tables)
    with pytest.raises(IndexError, match=r"EmbedLayerNormalization node 'y'.* 9"):
        compare(nodes, {"i": ids + 1, "m": mask}, *expected, outputs="y, n", **tables)


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize(
    ("mask", "keeps"),
    [
        ([4, 2], [[1, 1, 1, 1], [1, 1, 0, 0]]),
        ([4, 3, 0, 1], [[1, 1, 1, 1], [0, 1, 1, 0]]),
        ([[1, 0, 1, 1], [1, 1, 0, 1]], [[1, 0, 1, 1], [1, 1, 0, 1]]),
        ([[1], [1]], [[1, 1, 1, 1], [1, 1, 1, 1]]),
    ],
    ids=["ends", "ends-and-starts", "flags", "one-column"],
)
def test_attention_with_a_past(mask, keeps, is_causal):
    w, past = normal(WIDTH, 3 * WIDTH) / 2, normal(2, BATCH, HEADS, 1, WIDTH // HEADS)
    joint = (X @ w + normal(3 * WIDTH)).reshape(BATCH, LENGTH, 3, HEADS, -1)
    q, *new = joint.transpose(2, 0, 3, 1, 4)
    k, v = present = np.concatenate([past, new], 3)
    weights = np.exp(q @ k.mT / 2) * np.array(keeps)[:, None, None]
    weights *= np.tri(LENGTH, LENGTH + 1, 1) if is_causal else 1
    y = (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(X.shape)

    attributes = f"num_heads={HEADS}, unidirectional={is_causal}"
    nodes = f"y, z = com.microsoft.Attention <{attributes}> (x, w, b, m, p)"
    inputs = {"x": X, "m": np.int32(mask), "p": past}
    compare(nodes, inputs, y, present, outputs="y, z", w=w, b=normal(3 * WIDTH))


def test_a_missing_input_is_refused():
    with pytest.raises(ValueError, match=r"Attention: it lacks input 1 \(node 'y'\)"):
        compare('y = com.microsoft.Attention <num_heads=2> (x, "", b)', {"x": X}, b=BIAS)
