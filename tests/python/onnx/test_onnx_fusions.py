"""What exporters spell out runs as one op, with the same answer for masks and NaN."""

import math

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

from opkiln.onnx import load
from support import devices

on_each_device = pytest.mark.parametrize("device_id", [d.id for d in devices.under_test()])

NUMBERS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "half": 0.5,
    "tiny": 1e-5,
    "root": math.sqrt(2),
    "inverse_root": math.sqrt(0.5),
    "slope": math.sqrt(2 / math.pi),
    "cubic": 0.044715,
    "minus": -np.inf,
    "lowest": np.finfo(np.float32).min,
}
SCALARS = {name: np.float32(value) for name, value in NUMBERS.items()}
GATE = "d = Div(x, root) e = Erf(d) g = Add(e, one)"
TANH = "s = Mul(a, slope) t = Tanh(s) g = Add(one, t) h = Mul(x, half) y = Mul(h, g)"


@on_each_device
@pytest.mark.parametrize(
    ("nodes", "op"),
    [
        (f"{GATE} m = Mul(x, g) y = Mul(m, half)", "gelu"),
        (f"{GATE} m = Mul(half, g) y = Mul(x, m)", "gelu"),
        (
            "d = Mul(inverse_root, x) e = Erf(d) h = Mul(x, half) m = Mul(h, e) y = Add(h, m)",
            "gelu",
        ),
        (f"p = Pow(x, three) c = Mul(p, cubic) a = Add(x, c) {TANH}", "gelu"),
        (f"p = Mul(x, x) c = Mul(p, cubic) f = Add(c, one) a = Mul(x, f) {TANH}", "gelu"),
        ("s = Sigmoid(x) y = Mul(s, x)", "silu"),
        ("a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)", "hard_swish"),
    ],
)
def test_a_spelled_out_activation_is_one_op(device_id, nodes, op):
    x = 3 * normal(5, 67)
    x[0, :3] = np.nan, np.inf, 0

    with np.errstate(invalid="ignore"):  # onnx's Sigmoid of infinity
        assert check(nodes, x, device=device_id, **SCALARS) == [op]


@pytest.mark.parametrize(
    "nodes",
    [
        "d = Div(x, two) e = Erf(d) g = Add(e, one) m = Mul(x, g) y = Mul(m, half)",
        f"{GATE} y = Mul(x, g)",
        f"{GATE} m = Mul(d, g) y = Mul(m, half)",
        "d = Mul(x, two) s = Sigmoid(d) y = Mul(s, x)",
    ],
)
def test_a_formula_that_only_resembles_one_is_left_as_it_is(nodes):
    (step,) = check(nodes, normal(5, 67), **SCALARS)

    assert "+" in step


def test_a_constant_with_axes_still_broadcasts_an_activation():
    constants = SCALARS | {"half": np.full((1, 1, 1), 0.5, np.float32)}

    assert check(f"{GATE} m = Mul(x, g) y = Mul(m, half)", normal(9), **constants) == ["gelu"]


@on_each_device
@pytest.mark.parametrize(
    ("nodes", "exact"),
    [
        ("y = Gelu(x)", lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
        ("s = Sigmoid(x) y = Mul(x, s)", lambda x: x * (1 + np.tanh(x / 2)) / 2),
    ],
    ids=["gelu", "silu"],
)
def test_the_quick_activations_are_within_4e_7(device_id, nodes, exact):
    x = np.r_[np.linspace(-12, 12, 50_001), -1e30, -100, 100, 1e30].astype(np.float32)

    y = load(build(nodes, {"x": x}), device=device_id)(x)

    np.testing.assert_allclose(y, exact(x.astype(float)), rtol=4e-7, atol=4e-7)


CENTRED = "m = ReduceMean(x, axes) d = Sub(x, m)"
SPREAD = "v = ReduceMean(s, axes) e = Add(v, tiny) r = Sqrt(e)"


@on_each_device
@pytest.mark.parametrize(
    ("nodes", "op"),
    [
        (
            f"{CENTRED} s = Pow(d, two) {SPREAD} n = Div(d, r) w = Mul(g, n) y = Add(w, g)",
            "layer_norm",
        ),
        (f"{CENTRED} s = Mul(d, d) {SPREAD} again = Sub(x, m) y = Div(again, r)", "layer_norm"),
        (f"s = Pow(x, two) {SPREAD} i = Reciprocal(r) n = Mul(x, i) y = Mul(n, g)", "rms_norm"),
        (f"s = Pow(x, two) {SPREAD} i = Div(one, r) y = Mul(i, x)", "rms_norm"),
    ],
)
def test_a_spelled_out_norm_is_one_step(device_id, nodes, op):
    constants = SCALARS | {"axes": ints(-1), "g": normal(37)}

    assert check(nodes, normal(3, 5, 37), device=device_id, **constants) == [op]


@pytest.mark.parametrize("axes", [(1,), (0, 2), (-2, -1)], ids=str)
@pytest.mark.parametrize("shape", [(4,), (4, 1), (2, 1, 1, 1)], ids=str)
def test_a_spelled_out_norm_takes_any_axes_and_any_scale(axes, shape):
    nodes = f"{CENTRED} s = Pow(d, two) {SPREAD} n = Div(d, r) y = Mul(g, n)"

    ops = check(nodes, normal(3, 4, 4), axes=ints(*axes), g=normal(*shape), **SCALARS)

    assert set(ops) <= {"layer_norm", "transpose"}


MASKINGS = {
    "none": "m = Identity(s)",
    "added": "m = Add(added, s)",
    "added-lowest": "b = Where(keeps, zero, lowest) m = Add(s, b)",
    "kept": "m = Where(keeps, s, minus)",
    "filled": "drops = Not(keeps) m = Where(drops, lowest, s)",
}
GUARDS = {"plain": "a = Identity(p)", "guarded": "n = IsNaN(p) a = Where(n, zero, p)"}


def attention(masking, guard):
    return f"""
        t = Transpose <perm=[0, 1, 3, 2]> (k) h = Mul(q, half) u = MatMul(h, t) s = Div(u, root)
        {MASKINGS[masking]} p = Softmax(m) {GUARDS[guard]} y = MatMul(a, v)
    """


@on_each_device
@pytest.mark.parametrize("queries", [2, 70])
@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("masking", MASKINGS)
def test_attention_keeps_what_masks_and_nan_give(device_id, masking, guard, queries):
    q, k, v = normal(2, 3, queries, 8), normal(2, 3, 101, 8), normal(2, 3, 101, 12)
    keeps = normal(queries, 101) > 0
    keeps[0], keeps[:, 5] = False, False  # A query that sees nothing, and a key that none sees.
    q[0, 0, 1, 0] = k[0, 1, 5, 0] = v[0, 2, 5, 0] = np.nan
    added = np.where(keeps, np.float32(1), -np.inf)
    inputs = {"q": q, "k": k, "v": v, "keeps": keeps, "added": added}

    with np.errstate(all="ignore"):
        ops = check(attention(masking, guard), inputs, device=device_id, **SCALARS)

    assert "attention" in ops
    assert not {"matmul", "softmax"} & set(ops)


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize(
    ("v", "added"), [((4, 3, 5, 6), (4, 5)), ((1, 3, 5, 6), (2, 1, 4, 5))], ids=["values", "mask"]
)
def test_attention_whose_shapes_fit_no_kernel_runs_as_it_is_written(guard, v, added):
    inputs = {"q": normal(1, 3, 4, 8), "k": normal(1, 3, 5, 8), "v": normal(*v)}

    assert len(check(attention("added", guard), inputs, added=normal(*added), **SCALARS)) > 3


@on_each_device
def test_queries_keys_and_values_come_from_one_product(device_id):
    nodes = """
        a = MatMul(x, wq) b = Add(a, bias) c = MatMul(x, wk) d = MatMul(x, wv)
        q = Reshape(b, heads) k = Reshape(c, heads) v = Reshape(d, heads)
        t = Transpose <perm=[0, 2, 1]> (k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)
    """
    wq, wk, wv = normal(2, 16, 16)[0] / 8, normal(16, 16) / 8, normal(16, 40)
    constants = {"wq": wq, "wk": wk, "wv": wv, "bias": normal(16), "heads": ints(0, 4, -1)}

    assert check(nodes, normal(5, 16), device=device_id, **constants) == ["matmul", "attention"]


def test_a_product_with_an_epilogue_is_not_joined():
    nodes = "a = MatMul(x, w) b = MatMul(x, u) r = Relu(a) y = Sub(r, b)"

    assert "matmul+relu" in check(nodes, normal(5, 16), w=normal(16, 8), u=normal(2, 16, 8)[0])
