"""The random ops: their distributions, their independence, and `seed`."""

import pickle

import numpy as np
import pytest
from onnx_graphs import build

from opkiln.onnx import load

COUNT = 40_000
SLACK = 4 / COUNT**0.5  # Four standard errors of a mean, for a deviation of 1.
UNIFORM = "RandomUniform <shape=[8]> ()"


def drawn(nodes, x=None, **options):
    inputs = {} if x is None else {"x": x}
    return load(build(nodes, inputs, **options), seed=0)(*inputs.values())


@pytest.mark.parametrize(("code", "dtype"), [(1, np.float32), (11, np.float64)])
def test_uniform(code, dtype):
    y = drawn(f"y = RandomUniform <shape=[{COUNT}], low=-1.0, high=3.0, dtype={code}> ()")

    assert y.dtype == dtype and y.min() >= -1 and y.max() <= 3
    np.testing.assert_allclose(np.sort(y), np.linspace(-1, 3, COUNT), atol=2 * SLACK)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < SLACK


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_normal(dtype):
    y = drawn("y = RandomNormalLike <mean=1.0, scale=2.0> (x)", np.zeros((2, COUNT // 2), dtype))
    z = (y.astype(float) - 1) / 2

    assert (y.shape, y.dtype) == ((2, COUNT // 2), dtype)
    assert abs(z.mean()) < SLACK and abs(z.std() - 1) < SLACK
    assert abs((abs(z) < 1).mean() - 0.6827) < SLACK


def test_bernoulli():
    y = drawn("y = Bernoulli <dtype=9> (x)", np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)))

    assert y.dtype == bool and not y[:, 0].any() and y[:, 2].all()
    assert abs(y[:, 1].mean() - 0.3) < SLACK


def test_multinomial_never_draws_an_impossible_class():
    logits = np.float32([[-np.inf, 100, 100 + np.log(3), -np.inf]])

    y = drawn(f"y = Multinomial <sample_size={COUNT}> (x)", logits)

    assert y.dtype == np.int32 and set(y.ravel()) == {1, 2}
    assert abs((y == 2).mean() - 0.75) < SLACK


def test_calls_differ_and_a_seed_repeats_them():
    def calls(seed):
        model = load(build(f"y = {UNIFORM}", {}), seed=seed)
        return np.concatenate([model(), model()])

    np.testing.assert_array_equal(calls(1), calls(1))
    assert len(set(np.concatenate([calls(1), calls(2)]))) == 32
    assert (calls(None) != calls(None)).any()


def test_a_pickle_keeps_the_seed():
    model = load(build(f"y = {UNIFORM}", {}), seed=5)

    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(), model())


def test_the_seed_of_a_node_needs_none_from_load():
    proto = build("y = RandomNormal <shape=[8], seed=3.0> ()", {})

    np.testing.assert_array_equal(load(proto)(), load(proto)())


def test_nodes_iterations_and_bodies_with_the_same_names_all_differ():
    loop = f"""Loop(n, "") <body = b (int64 i, bool go) => (bool on, u) {{
        on = Identity(go) u = {UNIFORM} }}>"""
    nodes = f"y = {loop} z = {loop} v = {UNIFORM} w = {UNIFORM}"

    numbers = np.concatenate(drawn(nodes, outputs="y, z, v, w", n=np.int64(3)), axis=None)

    assert len(set(numbers)) == len(numbers) == 64


def test_a_random_number_may_decide_a_shape():
    nodes = "r = RandomUniform <shape=[1], high=4.0> () k = Cast <to=7> (r) y = ConstantOfShape(k)"
    model = load(build(nodes, {}), seed=0)

    assert {len(model()) for _ in range(50)} == {0, 1, 2, 3}


def test_a_device_draws_the_numbers_of_the_host(accelerator):
    proto = build(f"y = {UNIFORM}", {})

    np.testing.assert_array_equal(load(proto, device=accelerator, seed=1)(), load(proto, seed=1)())
