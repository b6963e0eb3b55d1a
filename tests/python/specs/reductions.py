"""The ops that work along an axis."""

import numpy as np

from specs.common import EMPTY, SMALL_WIDTHS, promoted
from specs.spec import Args, OpSpec
from support import dtypes, strategies
from support.checks import Estimate

SOFTMAX_RELATIVE_ERROR = {"float32": 2e-5, "float64": 1e-12}


def softmax(x, axis=-1):
    dtype, x = promoted(x)
    wide = x.astype(np.float64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(axis, keepdims=True)
    # The bound is relative for normal results only.
    error = SOFTMAX_RELATIVE_ERROR[x.dtype.name] * np.maximum(exact, np.finfo(x.dtype).tiny)
    return Estimate(exact, np.where(x == -np.inf, 0, error), dtype)


def _softmax_samples(make):
    for shape in [(1, 1), (3, 5), (701, 2), (301, 10), (131, 16), (37, 31), (5, 1031), (2, 16385)]:
        yield Args(make(*shape))
    yield Args(make(70001))
    for shape in [(3, 5, 2), (2, 21, 67), (1, 300, 3), (1, 3, 1031)]:
        yield Args(make(*shape), 1)


def _small_softmax_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(3, width))
        yield Args(make(2, 13 * width))
        yield Args(make(1, 171 * width))
        yield Args(make(2, 5, width), 1)
    yield Args(make(1, 16388))


def _draw_softmax(draw, make):
    shape = draw(strategies.shapes(min_rank=1, max_items=10000))
    return Args(make(*shape), draw(strategies.axes(len(shape))))


SPECS = [
    OpSpec(
        "softmax",
        softmax,
        dtypes.FLOATS,
        _softmax_samples,
        example=lambda make: Args(make(37, 4)),
        fuzzed=["a(2, 3), -1, out=a(2, 3)", "a(2, 3), 0"],
        small_samples=_small_softmax_samples,
        empty_samples=lambda make: [Args(make(*EMPTY), axis) for axis in range(3)],
        drawn=_draw_softmax,
        overlapping={"rows": lambda a, b: Args(a), "columns": lambda a, b: Args(a, 0)},
        in_place=lambda x, other: [Args(x, 0), Args(x, 1)],
    ),
]
