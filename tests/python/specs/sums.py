"""Sums of any number of arrays."""

import functools

import numpy as np
from hypothesis import strategies as st

from specs.common import EMPTY, MATRICES, SMALL_WIDTHS, product, strided_matrices
from specs.spec import Args, OpSpec
from support import dtypes
from support.strategies import lengths, shapes


def add_n(arrays, *, weights=None):
    dtype = np.result_type(*arrays)
    accumulator = dtypes.accumulator(dtype)
    terms = [np.asarray(x, dtype).astype(accumulator) for x in arrays]
    if weights is not None:
        terms = [product(accumulator.type(w), x) for x, w in zip(terms, weights, strict=True)]
    return np.asarray(functools.reduce(np.add, terms)).astype(dtype)


def _add_n_samples(make):
    for x in strided_matrices(make):
        yield Args([x, make(*x.shape), x])
    for count in (1, 2, 8, 19):
        terms = [make(9001) for _ in range(count)]
        yield Args(terms)
        if make.dtype not in dtypes.INTEGERS:
            yield Args(terms, weights=make.rng.random(count).tolist())
        if make.dtype in dtypes.COMPLEX:
            yield Args(terms, weights=[2j] * count)


def _small_add_n_samples(make):
    for width in SMALL_WIDTHS:
        x = make(19, width)
        yield Args([x, x, make(19, width)])
        yield Args([make(2, width) for _ in range(70)])
        if make.dtype in dtypes.FLOATS:
            yield Args([x, make(19, width)], weights=[0.3, -2])


def add_padded(arrays, channels=None):
    channels = max(x.shape[-1] for x in arrays) if channels is None else channels
    return add_n(
        [np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, channels - x.shape[-1])]) for x in arrays]
    )


def _add_padded_samples(make):
    for rows, width in MATRICES:
        yield Args([make(rows, width // 2), make(rows, width)], width + 1)


def _small_add_padded_samples(make):
    for width in SMALL_WIDTHS:
        yield Args([make(19, width), make(19, 2 * width)], 3 * width)


def _draw_add_padded(draw, make):
    rows = draw(shapes(max_rank=3, max_items=200))
    widths = draw(st.lists(lengths, min_size=1, max_size=10))
    channels = draw(st.none() | lengths.map(lambda extra: max(widths) + extra))
    return Args([make(*rows, width) for width in widths], channels)


SPECS = [
    OpSpec(
        "add_n",
        add_n,
        dtypes.ARITHMETIC,
        _add_n_samples,
        example=lambda make: Args([make(37, 4) for _ in range(3)]),
        fuzzed=["[a(2, 3), a(2, 3)], weights=[0.5, 2.0], out=a(2, 3)", "a(2, 3)"],
        operands=["*arrays"],
        small_samples=_small_add_n_samples,
        empty_samples=lambda make: [Args([make(*EMPTY)] * 2, weights=[1, 2])],
    ),
    OpSpec(
        "add_padded",
        add_padded,
        dtypes.ARITHMETIC,
        _add_padded_samples,
        example=lambda make: Args([make(37, 4), make(37, 3)], 5),
        fuzzed=["[a(2, 3), a(2, 1)], 4, out=a(2, 4)", "[a(2, 3), a(2, 1)], 4"],
        operands=["*arrays"],
        small_samples=_small_add_padded_samples,
        empty_samples=lambda make: [Args([make(0, 4, 3), make(0, 4, 1)])],
        drawn=_draw_add_padded,
        promotes=True,
        overlapping={"narrower": lambda a, b: Args([a, b.ravel()[: 3 * len(b)].reshape(-1, 3)])},
        in_place=lambda x, other: [Args([other[:, 1:].copy(), x])],
    ),
]
