"""The ops that are matrix products."""

import numpy as np
from hypothesis import strategies as st

from specs.common import (
    SMALL_WIDTHS,
    activated,
    broadcast_from,
    fused_activations,
    promoted,
    strided_matrices,
)
from specs.spec import Args, OpSpec
from specs.windows import (
    FUZZED_IMAGE,
    FUZZED_OPTIONS,
    channel_counts,
    depthwise_conv2d,
    draw_sliding,
)
from support import dtypes
from support.strategies import lengths, shapes
from support.windows import Windows


def _affine(rows, filters, bias, activation, dtype):
    """Estimate a product of [..., group, term] and [term, group, filter], summed in any order."""
    accumulator = rows.dtype
    rows, filters = rows.astype(np.float64), filters.astype(np.float64)
    bias = 0 if bias is None else bias.astype(np.float64)
    shape = (*rows.shape[:-2], filters.shape[1] * filters.shape[2])
    total, size = (
        np.einsum("...gt,tgk->...gk", f(rows), f(filters)).reshape(shape) + f(bias)
        for f in (np.positive, np.abs)
    )
    info = np.finfo(accumulator)
    error = (len(filters) + 2) * (info.eps * size + info.smallest_subnormal)
    return activated(total, error, activation, accumulator, dtype)


def conv2d(
    x, weights, bias=None, *, stride=1, padding="valid", dilation=1, groups=1, activation=None
):
    height, width, depth, count = np.shape(weights)
    if groups > 1 and depth == 1:
        filters = np.reshape(weights, (height, width, groups, count // groups))
        geometry = {"stride": stride, "padding": padding, "dilation": dilation}
        return depthwise_conv2d(x, filters, bias, **geometry, activation=activation)
    dtype, x, weights, bias = promoted(x, weights, bias)
    windows = Windows(x.shape, (height, width), stride, padding, dilation)
    cells = np.where(windows.inside, windows.cells(x), 0)
    pixels, terms = cells.shape[:3], height * width * depth
    rows = cells.reshape(*cells.shape[:4], groups, depth).swapaxes(3, 4)
    filters = weights.reshape(terms, groups, count // groups)
    return _affine(rows.reshape(*pixels, groups, terms), filters, bias, activation, dtype)


def _conv_samples(make):
    rgb, x = make(2, 9, 13, 3), make(1, 9, 13, 36)
    yield Args(rgb, make(3, 3, 3, 20), make(20), stride=2, padding=1, activation="relu6")
    yield Args(x, make(3, 3, 36, 68), make(68), padding="same")
    yield Args(x, make(1, 1, 36, 19), activation="hard_swish")
    yield Args(x, make(2, 3, 12, 12), dilation=2, groups=3, activation="relu")


def _small_conv_samples(make):
    for channels in SMALL_WIDTHS:
        x, weights, bias = make(1, 5, 7, channels), make(3, 3, channels, channels), make(channels)
        yield Args(x, weights, bias, stride=2, padding=1, activation="relu6")
        yield Args(make(1, 3, 4, 4), make(2, 2, 2, 2 * channels), dilation=2, groups=2)


def _draw_conv(draw, make):
    shape, window, options = draw_sliding(draw, lambda extent: min(extent + 1, 4))
    groups = draw(st.sampled_from([1, 1, 1, 2, 3]))
    depth, count = -(-shape[3] // groups), -(-draw(channel_counts) // groups) * groups
    x = make(*shape[:3], depth * groups)
    weights = make(*np.broadcast_to(window, 2), depth, count)
    bias = make(count) if draw(st.booleans()) else None
    return Args(x, weights, bias, **options, groups=groups, activation=draw(fused_activations))


def linear(x, weights, bias=None, *, activation=None):
    dtype, x, weights, bias = promoted(x, weights, bias)
    return _affine(x[..., None, :], weights[:, None], bias, activation, dtype)


def _linear_samples(make):
    for x in strided_matrices(make):
        yield Args(x, make(x.shape[1], 5))
    yield Args(make(2, 700), make(700, 68), make(68))


def _small_linear_samples(make):
    for width in SMALL_WIDTHS:
        # More than one tile each way, and a last tile that is ragged.
        yield Args(make(67, width + 4), make(width + 4, 64 + width))
        yield Args(make(width), make(width, width), make(width), activation="hard_swish")


def _draw_linear(draw, make):
    shape, count = draw(shapes(min_rank=1)), draw(lengths)
    bias = make(count) if draw(st.booleans()) else None
    return Args(make(*shape), make(shape[-1], count), bias, activation=draw(fused_activations))


def matmul(a, b):
    dtype, a, b = promoted(a, b)
    if not dtypes.is_float(dtype):
        return np.asarray(a @ b)
    accumulator, info = a.dtype, np.finfo(a.dtype)
    a, b = a.astype(np.float64), b.astype(np.float64)
    error = (a.shape[-1] + 2) * (info.eps * (np.abs(a) @ np.abs(b)) + info.smallest_subnormal)
    return activated(a @ b, error, None, accumulator, dtype)


def _matmul_samples(make):
    yield Args(make(37, 67), make(67, 68))
    yield Args(make(2, 1, 13, 9), make(3, 9, 36))
    yield Args(make(37, 9), make(5, 9, 4))  # The narrow matrices are put side by side.
    yield Args(make(67, 3, 4), make(67, 4, 2))
    yield Args(make(1, 301), make(301, 68))


def _small_matmul_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(2, 1, 5, 3), make(2, 3, 32 + width))
    yield Args(make(2, 5, 3), make(3))
    for rows in (1, 5):  # A GPU splits these sums.
        yield Args(make(rows, 70), make(70, 16))


def _draw_matmul(draw, make):
    batch = draw(shapes(max_rank=3, max_items=24))
    m, k, n = draw(lengths), draw(lengths), draw(lengths)
    a, b = (*broadcast_from(draw, batch), m, k), (*broadcast_from(draw, batch), k, n)
    return Args(*(make(*draw(st.sampled_from([shape, shape, shape, (k,)]))) for shape in (a, b)))


SPECS = [
    OpSpec(
        "conv2d",
        conv2d,
        dtypes.FLOATS,
        _conv_samples,
        example=lambda make: Args(make(2, 5, 7, 3), make(3, 2, 3, 4), make(4), padding=1),
        fuzzed=[
            f"{FUZZED_IMAGE}, a(3, 3, 2, 4), a(4), {FUZZED_OPTIONS}, groups=2, out={FUZZED_IMAGE}",
            f"{FUZZED_IMAGE}, a(3, 3, 4, 5), stride=1, padding='same', dilation=1",
            f"{FUZZED_IMAGE}, a(1, 1, 4, 5), stride=2, padding=1",
        ],
        operands=["x", "weights", "bias"],
        small_samples=_small_conv_samples,
        drawn=_draw_conv,
        promotes=True,
    ),
    OpSpec(
        "linear",
        linear,
        dtypes.FLOATS,
        _linear_samples,
        example=lambda make: Args(make(37, 3), make(3, 4), make(4)),
        fuzzed=["a(2, 3), a(3, 4), a(4), activation='relu', out=a(2, 4)", "a(2, 3), a(3, 4)"],
        operands=["x", "weights", "bias"],
        small_samples=_small_linear_samples,
        drawn=_draw_linear,
        promotes=True,
        overlapping={"weights": lambda a, b: Args(a, np.broadcast_to(b[:4], (4, 4)), b[-1])},
    ),
    OpSpec(
        "matmul",
        matmul,
        dtypes.BOOL_AND_REAL,
        _matmul_samples,
        example=lambda make: Args(make(2, 7, 3), make(2, 3, 4)),
        fuzzed=["a(2, 3), a(3, 4), a(2, 4)", "a(5, 2, 3), a(5, 3, 4)", "a(3), a(2, 3, 4)"],
        operands=["a", "b"],
        small_samples=_small_matmul_samples,
        empty_samples=lambda make: [Args(make(0, 4, 3), make(3, 2)), Args(make(4, 3), make(3, 0))],
        drawn=_draw_matmul,
        promotes=True,
        overlapping={"both": lambda a, b: Args(a, np.broadcast_to(b[:4], (4, 4)))},
    ),
]
