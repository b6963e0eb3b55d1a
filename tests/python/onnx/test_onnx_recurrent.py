"""RNN, GRU and LSTM, against their equations. onnx's evaluator ignores most of their options."""

import numpy as np
import pytest
from onnx_graphs import build, normal

from opkiln.onnx import load
from support import devices

STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 5, 17
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTHS = np.int32([4, 0, 2])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(op, x, h, c, w, r, b, p, f=sigmoid, g=np.tanh, clip=np.inf, is_variant=False):
    def bounded(v):
        return np.clip(v, -clip, clip)

    wb, rb = np.split(b, 2)
    xs, hs = np.split(w @ x + wb, GATES[op]), np.split(r @ h + rb, GATES[op])
    sums = np.add(xs, hs)
    if op == "RNN":
        return g(bounded(sums[0])), c
    if op == "GRU":
        update, reset = f(bounded(sums[:2]))
        past = reset * hs[2] if is_variant else r[-HIDDEN:] @ (reset * h) + rb[-HIDDEN:]
        return (1 - update) * g(bounded(xs[2] + past)) + update * h, c
    peep_in, peep_out, peep_forget = np.split(p, 3)
    enters = f(bounded(sums[0] + peep_in * c))
    stays = 1 - enters if is_variant else f(bounded(sums[2] + peep_forget * c))
    c = stays * c + enters * g(bounded(sums[3]))
    return f(bounded(sums[1] + peep_out * c)) * np.tanh(c), c


def compare(op, attributes="", *, turns=(False,), layout=0, device="cpu", **options):
    """`turns` says whether each direction is the reverse."""
    ways, rows = len(turns), GATES[op] * HIDDEN
    weights = {
        "w": normal(ways, rows, WIDTH) / 2,
        "r": normal(ways, rows, HIDDEN) / 4,
        "b": normal(ways, 2 * rows),
        "p": normal(ways, 3 * HIDDEN),
    }
    x, (h, c) = normal(STEPS, BATCH, WIDTH), normal(2, ways, BATCH, HIDDEN)
    y, last = np.zeros((STEPS, ways, BATCH, HIDDEN)), np.zeros((2, *h.shape))
    for way, item in np.ndindex(ways, BATCH):
        state, own = (h[way, item], c[way, item]), [v[way] for v in weights.values()]
        for t in range(LENGTHS[item])[:: -1 if turns[way] else 1]:
            last[:, way, item] = state = step(op, x[t, item], *state, *own, **options)
            y[t, way, item] = state[0]
    if layout:
        x, h, c = (v.swapaxes(0, 1) for v in (x, h, c))
        y, last = y.transpose(2, 0, 1, 3), last.swapaxes(1, 2)

    outputs, more = ("y, yh, yc", ", c, p") if op == "LSTM" else ("y, yh", "")
    settings = f"hidden_size={HIDDEN}, layout={layout}{attributes}"
    inputs = {"x": x, "n": LENGTHS, "h": h, "c": c}
    nodes = f"{outputs} = {op} <{settings}> (x, w, r, b, n, h{more})"
    results = load(build(nodes, inputs, outputs=outputs, **weights), device=device).run(inputs)

    for result, wanted in zip(results.values(), (y, *last), strict=False):
        np.testing.assert_allclose(result, wanted.astype("f4"), atol=2e-5, strict=True)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("direction", "turns"), [("forward", [0]), ("reverse", [1]), ("bidirectional", [0, 1])]
)
def test_short_and_empty_sequences(op, layout, direction, turns):
    compare(op, f', direction="{direction}"', turns=turns, layout=layout)


@pytest.mark.parametrize("op", GATES)
def test_clip(op):
    compare(op, ", clip=0.5", clip=0.5)


@pytest.mark.parametrize(("op", "name"), [("GRU", "linear_before_reset"), ("LSTM", "input_forget")])
def test_variants(op, name):
    compare(op, f", {name}=1", is_variant=True)


@pytest.mark.parametrize(("op", "third"), [("GRU", ""), ("LSTM", ', "Tanh"')])
def test_activations_take_their_factors_in_order(op, third):
    compare(
        op,
        f', activations=["HardSigmoid", "ScaledTanh"{third}], '
        "activation_alpha=[0.25, 0.5], activation_beta=[0.375, 2.0]",
        f=lambda v: np.clip(v / 4 + 0.375, 0, 1),
        g=lambda v: np.tanh(2 * v) / 2,
    )


@pytest.mark.parametrize("place", [device.id for device in devices.accelerators()])
def test_on_a_device(place):
    compare("LSTM", ', direction="reverse"', turns=[1], device=place)
