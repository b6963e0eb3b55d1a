"""Pools and the depthwise convolution: a window slides over each channel."""

import itertools

import numpy as np
from hypothesis import strategies as st

from specs.common import SMALL_WIDTHS, activated, fused_activations, promoted
from specs.spec import Args, OpSpec
from support import dtypes
from support.checks import Estimate
from support.windows import GeometryError, Windows

FUZZED_IMAGE = "a(1, 5, 7, 4)"
FUZZED_OPTIONS = "stride=(1, 1), padding=((1, 1), (1, 1)), dilation=1, activation='relu'"
_FUZZED_POOL = f"{FUZZED_IMAGE}, 2, 2, 'valid', dilation=1, ceil_mode=False"
_CHANNELS = (3, 35)
_EMPTY_IMAGES = [(0, 4, 5, 3), (2, 4, 5, 0)]  # No images, and no channels.

channel_counts = st.integers(1, 17) | st.sampled_from([24, 31, 32, 33, 48, 65, 67])


def _one_or_two(draw, values):
    one = st.sampled_from(values)
    return draw(one | st.tuples(one, one))


def draw_sliding(draw, max_padding):
    """Return the images' shape, a window and how it slides. The window nearly always fits."""
    window = _one_or_two(draw, [3, 2, 1, 3, 4, 5, 7])
    dilation = _one_or_two(draw, [1, 2, 3]) if draw(st.booleans()) else 1
    extents = np.broadcast_to((np.array(window) - 1) * np.array(dilation) + 1, 2).tolist()
    sides = [st.integers(0, max_padding(extent)) for extent in extents]
    pairs = [st.tuples(side, side) for side in sides]
    padding = draw(st.sampled_from(["valid", "same"]) | st.tuples(*sides) | st.tuples(*pairs))
    height, width = (
        (extent if padding == "valid" else 1 + extent // 2) + draw(st.integers(0, most))
        for extent, most in zip(extents, (8, 20), strict=True)
    )
    shape = (draw(st.integers(1, 2)), height, width, draw(channel_counts))
    stride = _one_or_two(draw, [1, 2, 1, 2, 3, 5])
    return shape, window, {"stride": stride, "padding": padding, "dilation": dilation}


def _pool_windows(x, window, stride, *geometry):
    windows = Windows(x.shape, window, window if stride is None else stride, *geometry)
    if not windows.inside.any(axis=-2).all():
        raise GeometryError("a window holds no cell")
    return windows


def _sum_error(terms, dtype):
    """Bound the error of a sum over the taps, in any order, with two more roundings."""
    info = np.finfo(dtype)
    return (terms.shape[-2] + 2) * (info.eps * np.abs(terms).sum(-2) + info.smallest_subnormal)


def _pool_samples(make):
    for channels in _CHANNELS:
        x = make(2, 9, 13, channels)
        yield Args(x, 2)
        yield Args(x, 3, 2, 1, ceil_mode=True)
        yield Args(x, (2, 3), 1, "same", dilation=2)
        yield Args(x, (9, 13))
        yield Args(make(1, 23, 29, channels), (23, 29))


def _small_pool_samples(make):
    for channels in SMALL_WIDTHS:
        yield Args(make(1, 5, 7, channels), 3, 2, 1, ceil_mode=True)
        yield Args(make(1, 5, 7, channels), (5, 7))
        yield Args(make(1, 17, 17, channels), 17)


def _draw_pool(draw, make, flag):
    shape, window, options = draw_sliding(draw, lambda extent: extent - 1)
    options |= {"ceil_mode": draw(st.booleans()), flag: draw(st.booleans())}
    return Args(make(*shape), window, **options)


def max_pool2d(
    x, window, stride=None, padding="valid", *, dilation=1, ceil_mode=False, return_indices=False
):
    dtype, x = promoted(x)
    windows = _pool_windows(x, window, stride, padding, dilation, ceil_mode)
    cells = windows.cells(x)
    lowest = np.iinfo(dtype).min if dtype in dtypes.INTEGERS else -np.inf
    largest = cells.max(-2, keepdims=True, initial=lowest, where=windows.inside)
    first = (windows.inside & ((cells == largest) | np.isnan(cells))).argmax(-2, keepdims=True)
    values, indices = (
        np.take_along_axis(items, first, -2)[..., 0, :] for items in (cells, windows.positions)
    )
    return (values.astype(dtype), indices) if return_indices else values.astype(dtype)


def _max_pool_samples(make):
    yield from _pool_samples(make)
    for channels in _CHANNELS:
        yield Args(make(2, 9, 13, channels), 3, 2, "same", return_indices=True)
        yield Args(make(2, 9, 13, channels), (9, 13), return_indices=True)


def _small_max_pool_samples(make):
    yield from _small_pool_samples(make)
    for channels in SMALL_WIDTHS:
        yield Args(make(1, 5, 7, channels), 3, 2, "same", return_indices=True)
    yield Args(make(1, 17, 17, 19), 2, 1)


def avg_pool2d(
    x, window, stride=None, padding="valid", *, dilation=1, ceil_mode=False, count_include_pad=False
):
    dtype, x = promoted(x)
    windows = _pool_windows(x, window, stride, padding, dilation, ceil_mode)
    terms = np.where(windows.inside, windows.cells(x.astype(np.float64)), 0)
    count = (windows.inside_padding if count_include_pad else windows.inside).sum(-2)
    return Estimate(terms.sum(-2) / count, _sum_error(terms, x.dtype) / count, dtype)


def _avg_pool_samples(make):
    yield from _pool_samples(make)
    for channels in _CHANNELS:
        yield Args(make(2, 9, 13, channels), 3, 1, 1, count_include_pad=True)


def _small_avg_pool_samples(make):
    yield from _small_pool_samples(make)
    for channels in SMALL_WIDTHS:
        yield Args(make(1, 5, 7, channels), 2, 1, "same", dilation=2, count_include_pad=True)


def depthwise_conv2d(
    x, weights, bias=None, *, stride=1, padding="valid", dilation=1, activation=None
):
    dtype, x, weights, bias = promoted(x, weights, bias)
    windows = Windows(x.shape, weights.shape[:2], stride, padding, dilation)
    repeated = x.astype(np.float64).repeat(weights.shape[3] if weights.ndim == 4 else 1, axis=-1)
    taps = weights.reshape(weights.shape[0] * weights.shape[1], repeated.shape[-1])
    terms = np.where(windows.inside, windows.cells(repeated) * taps, 0)
    if bias is not None:
        terms = np.insert(terms, 0, bias, axis=-2)
    return activated(terms.sum(-2), _sum_error(terms, x.dtype), activation, x.dtype, dtype)


def _depthwise_samples(make):
    for channels in _CHANNELS:
        x = make(2, 9, 13, channels)
        for size, stride in itertools.product((3, 5, 7), (1, 2)):
            yield Args(x, make(size, size, channels), make(channels), stride=stride, padding="same")
        yield Args(x, make(3, 3, channels), padding=(0, 4), activation="relu6")
        yield Args(x, make(2, 4, channels, 3), dilation=2, activation="relu")


def _small_depthwise_samples(make):
    for channels in SMALL_WIDTHS:
        x, weights, bias = make(1, 5, 7, channels), make(3, 3, channels), make(channels)
        for stride in (1, 2):
            yield Args(x, weights, bias, stride=stride, padding="same")
        yield Args(x, weights, padding=(0, 4), activation="relu6")
        yield Args(x, make(2, 2, channels, 3), dilation=2, activation="relu")
        yield Args(x, weights, bias, activation="hard_swish")


def _draw_depthwise(draw, make):
    shape, window, options = draw_sliding(draw, lambda extent: min(extent + 1, 8))
    multiplier = draw(st.sampled_from([(), (), (), (1,), (2,), (3,)]))
    weights = make(*np.broadcast_to(window, 2), shape[3], *multiplier)
    bias = make(shape[3] * max(multiplier, default=1)) if draw(st.booleans()) else None
    return Args(make(*shape), weights, bias, **options, activation=draw(fused_activations))


SPECS = [
    OpSpec(
        "max_pool2d",
        max_pool2d,
        dtypes.REAL,
        _max_pool_samples,
        example=lambda make: Args(make(2, 5, 7, 3), 2),
        fuzzed=[
            f"{_FUZZED_POOL}, return_indices=True, out=a(1, 2, 3, 4)",
            f"{FUZZED_IMAGE}, (3, 3), (2, 1), 'same', dilation=(1, 1)",
        ],
        small_samples=_small_max_pool_samples,
        empty_samples=lambda make: [Args(make(*s), 2, return_indices=True) for s in _EMPTY_IMAGES],
        drawn=lambda draw, make: _draw_pool(draw, make, "return_indices"),
        overlapping={"row": lambda a, b: Args(a[None, None], 3, 1, 1)},
    ),
    OpSpec(
        "avg_pool2d",
        avg_pool2d,
        dtypes.FLOATS,
        _avg_pool_samples,
        example=lambda make: Args(make(2, 5, 7, 3), 3, 2, "same"),
        fuzzed=[
            f"{_FUZZED_POOL}, count_include_pad=True, out=a(1, 2, 3, 4)",
            f"{FUZZED_IMAGE}, (3, 3), (2, 1), (1, 1), ceil_mode=True",
        ],
        small_samples=_small_avg_pool_samples,
        empty_samples=lambda make: [Args(make(*s), (4, 5)) for s in _EMPTY_IMAGES],
        drawn=lambda draw, make: _draw_pool(draw, make, "count_include_pad"),
        overlapping={"row": lambda a, b: Args(a[None, None], 3, 1, 1)},
    ),
    OpSpec(
        "depthwise_conv2d",
        depthwise_conv2d,
        dtypes.FLOATS,
        _depthwise_samples,
        example=lambda make: Args(make(2, 5, 7, 3), make(3, 3, 3), make(3), padding=1),
        fuzzed=[
            f"{FUZZED_IMAGE}, a(3, 3, 4), a(4), {FUZZED_OPTIONS}, out={FUZZED_IMAGE}",
            f"{FUZZED_IMAGE}, a(2, 3, 4, 2), stride=2, padding='same', dilation=2",
        ],
        operands=["x", "weights", "bias"],
        small_samples=_small_depthwise_samples,
        empty_samples=lambda make: [Args(make(*s), make(3, 3, s[3], 2)) for s in _EMPTY_IMAGES],
        drawn=_draw_depthwise,
        promotes=True,
        overlapping={"row": lambda a, b: Args(a[None, None], b[None, :3], b[-1], padding="same")},
    ),
]
