"""Ops that are made of others, beyond ONNX's own cases."""

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

from opkiln.onnx import load


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("aab,cb", [(3, 3, 2), (4, 2)]),
        ("c...b,...bd->d...c", [(2, 1, 3, 4), (5, 1, 4, 2)]),
        ("ab,bc,ca->", [(2, 3), (3, 4), (4, 2)]),
        ("aB,->Ba", [(2, 3), ()]),
        ("ab,bc->ca", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = {f"x{i}": np.array(normal(*shape) * 9, np.int64) for i, shape in enumerate(shapes)}
    expected = np.asarray(np.einsum(equation, *inputs.values()))

    check(f'y = Einsum <equation="{equation}"> ({", ".join(inputs)})', inputs, reference=[expected])


@pytest.mark.parametrize("n", [1, 7, 131, 400, 514, 1024, 131 * 137])
@pytest.mark.parametrize("is_inverse", [0, 1])
def test_dft_of_any_length(n, is_inverse):
    x = normal(2, n, 2)
    z = (np.fft.ifft if is_inverse else np.fft.fft)(x.astype(float) @ [1, 1j])
    expected = np.stack([z.real, z.imag], -1).astype(np.float32)

    check(f"y = DFT <inverse={is_inverse}> (x)", x, reference=[expected])


def test_stft_with_a_window():
    x, window = normal(2, 700, 1), normal(400)
    z = np.fft.rfft(np.stack([x[:, :400, 0], x[:, 160:560, 0]], 1).astype(float) * window)
    expected = np.stack([z.real, z.imag], -1).astype(np.float32)

    check("y = STFT(x, hop, w)", x, reference=[expected], hop=np.int64(160), w=window)


def test_lrn_of_an_empty_batch():
    check("y = LRN <size=3> (x)", normal(0, 3, 2, 2), reference=[normal(0, 3, 2, 2)])


@pytest.mark.parametrize(
    "node",
    [
        "Conv <strides=[2, 1, 2], pads=[1, 0, 1, 0, 1, 1], group=2> (x, w)",
        "ConvTranspose <strides=[2, 1, 2], pads=[1, 0, 1, 0, 1, 0]> (x, w)",
        "AveragePool <kernel_shape=[2, 3, 2], strides=[2, 1, 2], pads=[1, 1, 0, 0, 1, 1]> (x)",
    ],
)
def test_windows_of_three_axes(node):
    check(f"y = {node}", normal(1, 4, 3, 4, 3), w=normal(4, 2, 2, 2, 3))


def test_causal_attention_over_a_padded_cache_ends_at_the_last_token():
    q, (k, v), lengths = normal(2, 1, 2, 4), normal(2, 2, 1, 5, 4), ints(5, 3)
    keeps = np.stack([np.tri(2, 5, length - 2) for length in lengths])[:, None]
    weights = np.exp(q @ k.mT / 2) * keeps
    expected = (weights / weights.sum(-1, keepdims=True) @ v).astype(np.float32)

    nodes = 'y = Attention <is_causal=1> (q, k, v, "", "", "", n)'
    check(nodes, {"q": q, "k": k, "v": v, "n": lengths}, opset=24, reference=[expected])


@pytest.mark.parametrize("stage", [0, 1])
def test_attention_caps_its_scores_after_the_first_stage(stage):
    x = normal(1, 2, 3, 4)
    scores = x @ x.mT / 2
    nodes = f"a, b, c, y = Attention <softcap=1.0, qk_matmul_output_mode={stage}> (x, x, x)"

    check(nodes, x, opset=23, reference=[np.tanh(scores) if stage else scores])


def test_a_target_out_of_range_names_the_loss():
    model = load(build("y = SoftmaxCrossEntropyLoss(x, t)", {"x": (2, 3), "t": ints(0, 0)}))

    with pytest.raises(IndexError, match="SoftmaxCrossEntropyLoss node 'y'"):
        model(normal(2, 3), ints(0, 3))
    assert model(np.zeros((2, 3), np.float32), ints(0, 2)) == pytest.approx(np.log(3))


@pytest.mark.parametrize("shape", [(2, 3, 4, 6), (2, 3, 5, 7), (1, 2, 5), (1, 2, 3, 4, 5)])
def test_max_unpool_puts_each_maximum_back(shape):
    x, twos = normal(*shape), [2] * (len(shape) - 2)
    window = f"<kernel_shape={twos}, strides={twos}>"
    nodes = f"p, i = MaxPool {window} (x) s = Shape(x) y = MaxUnpool {window} (p, i, s)"

    y, pooled = load(build(nodes, {"x": x}, outputs="y, p"))(x)

    np.testing.assert_array_equal(y, np.where(np.isin(x, pooled), x, 0), strict=True)


def test_linear_attention_of_no_tokens_keeps_its_state():
    inputs = {"x": normal(1, 0, 4), "past": normal(1, 1, 4, 4)}
    attributes = 'q_num_heads=1, kv_num_heads=1, update_rule="linear"'

    nodes = f"y, z = LinearAttention <{attributes}> (x, x, x, past)"
    check(nodes, inputs, outputs="y, z", opset=27, reference=inputs.values())


def test_aligned_corners_meet_when_a_scale_gives_no_whole_length():
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)'
    grown = np.linspace(0, 2, 4, dtype=np.float32)
    check(nodes, np.arange(3, dtype=np.float32), s=np.float32([1.5]), reference=[grown])


def test_a_lone_pool_window_may_overhang_the_input():
    x = normal(1, 3, 5, 7)
    nodes = "y = AveragePool<kernel_shape=[7,7], strides=[7,7]>(x)"
    check(nodes, x, reference=[x.mean((2, 3), keepdims=True)])


@pytest.mark.parametrize("op", ["DepthToSpace", "SpaceToDepth"])
def test_a_block_size_of_zero_is_named(op):
    x = normal(1, 4, 2, 2)

    with pytest.raises(ValueError, match=f"{op}.*blocksize is 0"):
        load(build(f"y = {op} <blocksize=0> (x)", {"x": x}))(x)


def test_attention_takes_a_mask_of_no_axes():
    x = normal(1, 2, 3, 4)
    (expected,) = load(build("y = Attention(x, x, x)", {"x": x}, opset=23)).run({"x": x}).values()

    check("y = Attention(x, x, x, m)", x, m=np.True_, opset=23, reference=[expected])


def test_concat_skips_a_part_that_adds_nothing():
    x = normal(2, 3)
    check("y = Concat<axis=0>(e, x, x)", x, e=normal(0, 0), reference=[np.vstack([x, x])])
