"""The ops that work along an axis."""

import numpy as np
from hypothesis import strategies as st

from specs.common import EMPTY, SMALL_WIDTHS, promoted
from specs.spec import Args, OpSpec, no_samples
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
    yield Args(make(130, 2), 0)
    for width in SMALL_WIDTHS:
        yield Args(make(3, width))
        yield Args(make(2, 13 * width))
        yield Args(make(1, 171 * width))
        yield Args(make(2, 5, width), 1)
    yield Args(make(1, 16388))


def _draw_softmax(draw, make):
    shape = draw(strategies.shapes(min_rank=1, max_items=10000))
    return Args(make(*shape), draw(strategies.axes(len(shape))))


def _widened(x, dtype=None):
    """Return `x`, cast to any `dtype`, with floats in float64, and the dtype before that."""
    x = np.asarray(x) if dtype is None else np.asarray(x).astype(dtype)
    return x.astype(np.float64) if dtypes.is_float(x.dtype) else x, x.dtype


def _estimate(exact, size, dtype):
    """16 ulp of `size` is far below what a running sum drifts by, or a lost term costs."""
    info = np.finfo(dtypes.accumulator(dtype))
    return Estimate(np.asarray(exact), 16 * info.eps * size + info.smallest_subnormal, dtype)


def _total(function):
    def reference(x, axis=None, *, dtype=None, **options):
        x, own = _widened(x, dtype)
        if not dtypes.is_float(own):
            return np.asarray(function(x, axis=axis, dtype=dtype, **options))
        exact, size = (function(y, axis=axis, **options) for y in (x.astype("g"), np.abs(x)))
        return _estimate(np.asarray(exact).astype(np.float64), size, own)

    return reference


def _running_sum(x, axis, include_initial=False, **options):
    """NumPy 2.0 lacks cumulative_sum."""
    sums = np.cumsum(x, axis, **options)
    return np.insert(sums, 0, 0, axis or 0) if include_initial else sums


def _as_floats(x, dtype):
    is_whole = dtype is None and not dtypes.is_float(np.asarray(x).dtype)
    return _widened(x, np.float64 if is_whole else dtype)


def _average(x, axis, keepdims, correction=0):
    """Unlike NumPy's, it does not warn of an axis without items."""
    total = x.astype("g").sum(axis, keepdims=keepdims)
    count = np.ones(x.shape).sum(axis, keepdims=keepdims)
    return np.asarray(total / np.maximum(count - correction, 0)).astype(np.float64)


def mean(x, axis=None, *, dtype=None, keepdims=False):
    x, dtype = _as_floats(x, dtype)
    return _estimate(_average(x, axis, keepdims), _average(np.abs(x), axis, keepdims), dtype)


def _spread(finish):
    def reference(x, axis=None, *, dtype=None, correction=0, keepdims=False):
        x, dtype = _as_floats(x, dtype)
        squares = (x - _average(x, axis, keepdims=True)) ** 2
        exact = finish(_average(squares, axis, keepdims, correction))
        # As in NumPy, the squares of tiny distances underflow.
        info = np.finfo(dtypes.accumulator(dtype))
        lost = finish(2 * float(info.smallest_subnormal))
        return Estimate(np.asarray(exact), 64 * info.eps * exact + lost, dtype)

    return reference


def _picking(function):
    def reference(x, axis=None, *, keepdims=False):
        x, dtype = _widened(x)
        result = np.asarray(function(x, axis, keepdims=keepdims))
        return result.astype(dtype, order="C") if function in (np.max, np.min) else result

    return reference


def top_k(x, k, axis=-1, *, largest=True):
    keys = _widened(x)[0]
    if largest:  # A stable sort of the reversed items, reversed, keeps the lower position first.
        order = np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)
        order = keys.shape[axis] - 1 - order
    else:
        order = np.argsort(keys, axis, kind="stable")
    positions = np.take(order, np.arange(k), axis)
    return np.take_along_axis(np.asarray(x), positions, axis), positions


# The middle axis is reduced. The longest are cut into parts.
_SHAPES = [(701, 3, 1), (37, 67, 1), (2, 70001, 1), (2, 21, 67), (1, 3001, 3), (1, 3, 1031)]
_SMALL_SHAPES = [(5, 3, 1), (3, 48, 1), (1, 4099, 1), (2, 5, 3), (2, 5, 16), (1, 515, 3)]


def _along_the_middle(shapes, *more):
    return lambda make: [Args(make(*shape), *more, 1) for shape in shapes]


def _draw_reduction(takes_several, needs_items):
    def drawn(draw, make):
        shape = draw(strategies.shapes(min_rank=1))
        shape = tuple(n or 1 for n in shape) if needs_items else shape
        axes = st.none() | strategies.axes(len(shape))
        if takes_several:
            axes |= st.lists(st.integers(0, len(shape) - 1), unique=True).map(tuple)
        return Args(make(*shape), draw(axes), keepdims=draw(st.booleans()))

    return drawn


def _draw_cumulative_sum(draw, make):
    shape = draw(strategies.shapes(min_rank=1))
    axis = draw(st.none() | strategies.axes(len(shape)))
    return Args(make(*shape), axis, include_initial=draw(st.booleans()))


def _draw_top_k(draw, make):
    shape = draw(strategies.shapes(min_rank=1, max_rank=3))
    axis = draw(strategies.axes(len(shape)))
    k = draw(st.integers(0, shape[axis]))
    return Args(make(*shape), k, axis, largest=draw(st.booleans()))


def _reduction(name, reference, options="", out="", **fields):
    """`options` and `out` are text for the fuzzer: more arguments, and the dtype of the result."""
    is_position = name.startswith("arg")
    usual = {
        "samples": _along_the_middle(_SHAPES[1::2]),
        "example": lambda make: Args(make(5, 7, 4), 1),
        "fuzzed": [f"a(2, 3), 1, keepdims=True, {options}out=a(2, 1{out})", "a(2, 3)"],
        "small_samples": no_samples,
        "empty_samples": lambda make: [Args(make(*EMPTY), 1)],
        "drawn": _draw_reduction(not is_position, is_position or name in ("max", "min")),
        "is_minor": True,
    }
    return OpSpec(name, reference, dtypes.BOOL_AND_REAL, **usual | fields)


_IN_EVERY_SHAPE = {
    "samples": _along_the_middle(_SHAPES),
    "small_samples": _along_the_middle(_SMALL_SHAPES),
    "is_minor": False,
}
_TYPED, _SPREAD = "dtype='f4', ", "dtype='f4', correction=1, "

SPECS = [
    _reduction(
        "sum",
        _total(np.sum),
        _TYPED,
        **_IN_EVERY_SHAPE,
        overlapping={"rows": lambda a, b: Args(a, 1, keepdims=True)},
    ),
    # A long product of random floats leaves their range, at a point that depends on the order.
    _reduction(
        "prod",
        _total(np.prod),
        _TYPED,
        samples=_along_the_middle([(701, 3, 1), (2, 5, 67)]),
        drawn=None,
    ),
    _reduction("mean", mean, _TYPED),
    _reduction("var", _spread(np.positive), _SPREAD),
    _reduction("std", _spread(np.sqrt), _SPREAD, drawn=None),
    _reduction("max", _picking(np.max), samples=_along_the_middle(_SHAPES)),
    _reduction("min", _picking(np.min), drawn=None),
    _reduction("all", _picking(np.all), out=", dtype='?'"),
    _reduction("any", _picking(np.any), out=", dtype='?'", drawn=None),
    _reduction("argmax", _picking(np.argmax), out=", dtype='i8'", **_IN_EVERY_SHAPE),
    _reduction("argmin", _picking(np.argmin), out=", dtype='i8'", drawn=None),
    OpSpec(
        "cumulative_sum",
        _total(_running_sum),
        dtypes.BOOL_AND_REAL,
        _along_the_middle(_SHAPES),
        example=lambda make: Args(make(37, 4), 0),
        fuzzed=["a(2, 3), 1, dtype='f4', include_initial=True, out=a(2, 4)", "a(2, 3)"],
        small_samples=_along_the_middle(_SMALL_SHAPES[1::2]),
        empty_samples=lambda make: [Args(make(*EMPTY), axis) for axis in range(3)],
        drawn=_draw_cumulative_sum,
        overlapping={"rows": lambda a, b: Args(a, 1), "columns": lambda a, b: Args(a, 0)},
    ),
    OpSpec(
        "top_k",
        top_k,
        dtypes.BOOL_AND_REAL,
        _along_the_middle(_SHAPES[:4], 3),
        example=lambda make: Args(make(5, 37), 3),
        fuzzed=["a(2, 3), 2, 1, largest=False"],
        small_samples=_along_the_middle(_SMALL_SHAPES[:2], 3),
        empty_samples=lambda make: [Args(make(*EMPTY), 2), Args(make(2, 3), 0)],
        drawn=_draw_top_k,
    ),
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
