"""Random models agree with float64, fused or not, while their shapes change."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from random_models import RandomModel

from opkiln.onnx import load
from support import devices

SHAPES = 3


def evaluated(seed, dtype, x):
    return ReferenceEvaluator(RandomModel(seed, dtype).proto()).run(None, {"x": x})


def check(seed, device_id):
    drawn, rng = RandomModel(seed), np.random.default_rng(seed)
    models = [load(drawn.proto(unfused), device=device_id) for unfused in (False, True)]
    for x in [drawn.image(rng) for _ in range(SHAPES)]:
        exact, plain = evaluated(seed, np.float64, x), evaluated(seed, np.float32, x)
        for model, kind in zip(models, ("fused", "unfused"), strict=True):
            results = model.run({"x": x})
            for name, wanted, rounded in zip(drawn.outputs, exact, plain, strict=True):
                # NumPy's own error in float32 shows how much this model magnifies roundings.
                slack = 3e-5 * max(np.abs(wanted).max(), 1) + 30 * np.abs(rounded - wanted).max()
                where = f"seed {seed}, {kind}, {name} for {x.shape}"
                assert results[name].shape == wanted.shape, where
                np.testing.assert_allclose(results[name], wanted, 0, slack, err_msg=where)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_model_on_the_host(threads, seed):
    check(seed, "cpu")


@pytest.mark.long
@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
@pytest.mark.parametrize("first", range(100, 500, 20))
def test_many_random_models(device_id, first):
    """A device builds a kernel for each chain, so it takes fewer."""
    for seed in range(first, first + (20 if device_id == "cpu" else 1)):
        check(seed, device_id)


@pytest.mark.parametrize("seed", range(4))
def test_threads_that_share_one_get_the_bits_of_a_lone_caller(threads, seed):
    drawn, rng = RandomModel(seed), np.random.default_rng(seed)
    images = [drawn.image(rng) for _ in range(60)]
    lone, shared = load(drawn.proto()), load(drawn.proto())

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: shared.run({"x": x}), images * 2))

    for x, result in zip(images * 2, results, strict=True):
        np.testing.assert_equal(result, lone.run({"x": x}))
