"""sigmoid, hard_sigmoid and hard_swish."""

import ml_dtypes
import numpy as np
import pytest

from support import devices, dtypes
from support.calls import Call
from support.checks import assert_identical
from support.dtypes import random_array, special_floats

pytestmark = pytest.mark.arithmetic

each_op = pytest.mark.parametrize("op", ["sigmoid", "hard_sigmoid", "hard_swish"])
floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)


@each_op
@floats
def test_every_length_around_a_vector_stays_inside_out(device, rng, op, dtype):
    pool = random_array(rng, (1025,), dtype)
    for length in [*range(1, 34), 63, 64, 65, 129, 1025]:
        Call(op, pool[:length]).check_between_sentinels(length)


@each_op
@floats
def test_a_value_gives_the_same_result_in_a_vector_and_in_a_tail(device, rng, op, dtype):
    # Two good exponentials disagree on fewer than one value in a hundred, so it takes many.
    x = random_array(rng, (1680,), dtype)
    whole = Call(op, x).run()
    for length in (15, 28):
        parts = [Call(op, part).run() for part in x.reshape(-1, length)]
        assert_identical(np.concatenate(parts), whole, length, any_nan=True)


@each_op
@floats
def test_the_whole_range_is_accurate(device, op, dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = np.geomspace(float(info.tiny), float(info.max) / 2, 2000)
    parts = [sizes, -sizes, np.linspace(-20, 20, 4001), np.linspace(-760, 0, 7601)]
    Call(op, np.concatenate([part.astype(dtype) for part in parts])).check()
    Call(op, np.tile(special_floats(dtype), 5)).check()


@floats
@pytest.mark.parametrize(
    ("op", "options", "x", "expected"),
    [
        ("sigmoid", {}, [np.nan, -np.inf, np.inf, 0, -0.0], [np.nan, 0, 1, 0.5, 0.5]),
        ("sigmoid", {}, [-60000, -800, 800, 60000], [0, 0, 1, 1]),
        ("hard_sigmoid", {}, [np.nan, -np.inf, np.inf, -4, 0, 4], [np.nan, 0, 1, 0, 0.5, 1]),
        ("hard_sigmoid", {"alpha": -0.25, "beta": 0}, [-np.inf, -1, 1], [1, 0.25, 0]),
        ("hard_sigmoid", {"alpha": 0}, [np.inf, 7], [np.nan, 0.5]),
        ("hard_sigmoid", {"beta": np.nan}, [-9, 9], [np.nan, np.nan]),
        ("hard_swish", {}, [np.nan, -np.inf, np.inf], [np.nan, -0.0, np.inf]),
        ("hard_swish", {}, [-4, -3, -0.0, 0, 3, 4], [-0.0, -0.0, -0.0, 0, 3, 4]),
    ],
    ids=str,
)
def test_exact_values(device, dtype, op, options, x, expected):
    x, expected = (np.tile(np.array(row, dtype), (67, 1)) for row in (x, expected))
    Call(op, x, **options).check(expected)


@pytest.mark.parametrize(("dtype", "x"), [("f4", -95), ("f8", -720)])
def test_a_sigmoid_underflows_gradually(device, dtype, x):
    result = Call("sigmoid", np.full(67, x, dtype)).run()
    assert ((result > 0) | devices.flushes(dtype)).all()
    assert ((result >= 0) & (result < np.finfo(dtype).tiny)).all()


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_alpha_and_beta_neither_promote_nor_round_to_a_half_type(device, dtype):
    # The result is so small that rounding either number would swamp it.
    alpha, beta = np.float64(1 + 2**-12), np.float64(-1 - 2**-13)
    Call("hard_sigmoid", np.ones(67, dtype), alpha, beta).check(np.full(67, 2**-13, dtype))
