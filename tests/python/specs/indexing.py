"""The ops that read where an array of indices says."""

import math

import numpy as np
from hypothesis import strategies as st

from specs.common import SMALL_WIDTHS
from specs.spec import Args, OpSpec
from support import dtypes, strategies


def take(x, indices, axis=None):
    x, indices = np.asarray(x), np.asarray(indices).astype(np.int64)
    if axis is None:
        x, axis = x.ravel(), 0
    # The ellipsis keeps a single item an array. `numpy.take` would mishandle items of no bytes.
    return x[(*[slice(None)] * (axis % x.ndim), indices, ...)].copy()


def _take_samples(make):
    yield Args(make(701), make.indices(9001, below=701))
    for width in (3, 16, 67):
        yield Args(make(37, width), make.indices(5, 131, below=37, dtype="i4"), 0)
    yield Args(make(5, 37, 3), make.indices(67, below=37, dtype="u1"), 1)


def _small_take_samples(make):
    for width, dtype in zip(SMALL_WIDTHS, ["i4", "i8"], strict=True):
        yield Args(make(2, 5, width), make.indices(7, below=5, dtype=dtype), 1)


def _draw_take(draw, make):
    shape = draw(strategies.shapes(min_rank=1, max_rank=4, max_items=300))
    axis = draw(st.none() | strategies.axes(len(shape)))
    length = math.prod(shape) if axis is None else shape[axis]
    count = draw(strategies.shapes(max_rank=2, max_items=100)) if length else (0,)
    dtype = draw(st.sampled_from(["i4", "i8"]))
    return Args(make(*shape), make.indices(*count, below=max(length, 1), dtype=dtype), axis)


def take_along_axis(x, indices, axis=-1):
    x, indices = np.asarray(x), np.asarray(indices).astype(np.int64)
    positions = np.take_along_axis(np.arange(x.size).reshape(x.shape), indices, axis)
    return take(x, positions)


def _draw_take_along_axis(draw, make):
    shape = tuple(n or 1 for n in draw(strategies.shapes(min_rank=1, max_rank=4, max_items=300)))
    axis = draw(strategies.axes(len(shape)))
    counts = [draw(st.sampled_from([n, n, 1])) for n in shape]
    counts[axis] = draw(st.integers(0, 9))
    dtype = draw(st.sampled_from(["i4", "i8"]))
    return Args(make(*shape), make.indices(*counts, below=shape[axis], dtype=dtype), axis)


SPECS = [
    OpSpec(
        "take_along_axis",
        take_along_axis,
        dtypes.MOVEMENT,
        lambda make: [Args(make(131, 67), make.indices(131, 5, below=67))],
        example=lambda make: Args(make(37, 9), make.indices(37, 4, below=9)),
        fuzzed=["a(2, 4), a(2, 3, dtype='i8'), 1, out=a(2, 3)", "a(2, 3), [0, -1], None"],
        operands=["x", "indices"],
        empty_samples=lambda make: [Args(make(4, 3), make.indices(4, 0, below=3))],
        drawn=_draw_take_along_axis,
    ),
    OpSpec(
        "take",
        take,
        dtypes.MOVEMENT,
        _take_samples,
        example=lambda make: Args(make(9, 4), make.indices(37, below=9), 0),
        fuzzed=["a(4, 3), a(2, dtype='i8'), 0, a(2, 3)", "a(2, 3), [[0, -1]]", "a(2, 3), 1, -1"],
        operands=["x", "indices"],
        small_samples=_small_take_samples,
        empty_samples=lambda make: [
            Args(make(4, 3), make.indices(0, 2, below=4), 0),
            Args(make(4, 0), make.indices(2, below=4), 0),
        ],
        drawn=_draw_take,
        overlapping={"reversed": lambda a, b: Args(a, np.arange(len(a))[::-1], 0)},
    ),
]
