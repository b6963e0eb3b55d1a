"""A float32 chain that runs in registers gives the bits of its separate ops."""

import numpy as np
import pytest

import opkiln as ok
from support.dtypes import special_floats
from support.programs import checked_steps

UNARY = [ok.negative, ok.abs, ok.floor, ok.exp, ok.tanh, ok.sigmoid, ok.gelu, ok.silu, ok.relu]
BINARY = [ok.add, ok.subtract, ok.multiply, ok.divide, ok.maximum, ok.minimum]


def random_chain(seed):
    """Each op reads the last result in any place, and any earlier ones."""

    def chain(a, b, column, pixels, mask):
        rng = np.random.default_rng(seed)
        values = [a, b, column, pixels.astype("f4"), a - b]
        for _ in range(rng.integers(1, 6)):
            x, y, z = rng.permutation([len(values) - 1, *rng.integers(len(values), size=2)])
            x, y, z = values[x], values[y], values[z]
            choices = [
                UNARY[rng.integers(len(UNARY))](values[-1]),
                BINARY[rng.integers(len(BINARY))](values[-1], 0.3),
                BINARY[rng.integers(len(BINARY))](x, y),
                ok.where(x < y, z, values[-1]),
                ok.where(mask, x, values[-1]),
            ]
            values.append(choices[rng.integers(len(choices))])
        return ok.multiply(values[-1], a)

    return chain


@pytest.mark.parametrize("shape", [(1, 1031), (5, 256), (40, 67), (3, 4099)], ids=str)
def test_random_chains_equal_their_eager_calls(isa, threads, rng, shape):
    def new_inputs():
        a, b = rng.standard_normal((2, *shape), "f4")
        a.flat[::37] = rng.choice(special_floats("f4"), a.flat[::37].size)
        pixels = rng.integers(256, size=shape, dtype="u1")
        return [a, b, rng.standard_normal((shape[0], 1), "f4"), pixels, pixels > 99]

    for seed in range(60):
        checked_steps(random_chain(seed), new_inputs, f"seed {seed}")
