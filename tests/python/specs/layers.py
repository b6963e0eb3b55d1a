"""The norms, attention, and the ops that change the size of an image."""

import math

import numpy as np
from hypothesis import strategies as st

from specs.common import EMPTY, SMALL_WIDTHS, promoted
from specs.spec import Args, OpSpec, no_samples
from support import dtypes, strategies
from support.checks import Estimate


def _in_float64(*operands):
    """Return the result's dtype, the limits of its accumulator, and the operands."""
    dtype, *wide = promoted(*operands)
    info = np.finfo(dtypes.accumulator(dtype))
    return dtype, info, *(x if x is None else x.astype(np.float64) for x in wide)


def log_softmax(x, axis=-1):
    dtype, info, x = _in_float64(x)
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    exact = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return Estimate(exact, 16 * info.eps * (1 + np.abs(exact)), dtype)


def _normalized(x, weight, bias, eps, is_centred):
    dtype, info, x, weight, bias = _in_float64(x, weight, bias)
    weight, bias = 1 if weight is None else weight, 0 if bias is None else bias
    count = x.shape[-1]
    centred = x - is_centred * x.sum(-1, keepdims=True) / count
    scale = weight / np.sqrt((centred**2).sum(-1, keepdims=True) / count + eps)
    size = np.abs(centred) + is_centred * np.abs(x).sum(-1, keepdims=True) / count
    error = 16 * info.eps * (size * np.abs(scale) + np.abs(bias)) + info.smallest_subnormal
    return Estimate(centred * scale + bias, error, dtype)


def layer_norm(x, weight=None, bias=None, *, eps=1e-5):
    return _normalized(x, weight, bias, eps, is_centred=True)


def rms_norm(x, weight=None, *, eps=1e-6):
    return _normalized(x, weight, None, eps, is_centred=False)


def _norm_samples(shapes, vectors):
    def samples(make):
        for shape in shapes:
            yield Args(make(*shape), *(make(shape[-1]) for _ in range(vectors)))

    return samples


def _draw_norm(vectors):
    def drawn(draw, make):
        shape = draw(strategies.shapes(min_rank=1))
        rows = [make(shape[-1]) if draw(st.booleans()) else None for _ in range(vectors)]
        return Args(make(*shape), *rows)

    return drawn


def _draw_log_softmax(draw, make):
    shape = draw(strategies.shapes(min_rank=1))
    return Args(make(*shape), draw(strategies.axes(len(shape))))


def attention(q, k, v, mask=None, *, causal=False, scale=None):
    dtype, info, q, k, v = _in_float64(q, k, v)
    if min(q.ndim, k.ndim) > 2 and k.shape[-3]:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    (queries, depth), keys = q.shape[-2:], k.shape[-2]
    scale = 1 / math.sqrt(depth) if scale is None else scale
    scores, sizes = scale * q @ k.mT, abs(scale) * np.abs(q) @ np.abs(k).mT
    if mask is not None:
        mask = np.asarray(mask)
        added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
        scores, sizes = scores + added, sizes + np.nan_to_num(np.abs(added), posinf=0)
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    most = scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - np.where(most == -np.inf, 0, most))
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1)
    # The error of a score is the relative error of its weight.
    drift = np.expm1(2 * (depth + 4) * info.eps * sizes.max(-1, keepdims=True, initial=0))
    error = (drift + (keys + 32) * info.eps) * (weights @ np.abs(v))
    return Estimate(weights @ v, error + np.where(most == -np.inf, 0, 1e3 * info.tiny), dtype)


def _attention_samples(make):
    yield Args(make(2, 70, 9), make(2, 131, 9), make(2, 131, 20), causal=True, scale=0.01)
    yield Args(make(4, 1, 16), make(2, 67, 16), make(2, 67, 16), make.mask(1, 67), scale=0.01)


def _draw_attention(draw, make):
    heads, group = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    queries, keys, width = (draw(strategies.lengths) for _ in range(3))
    depth = draw(strategies.lengths) or 1
    shape = draw(st.sampled_from([(queries, keys), (keys,), (heads * group, 1, keys)]))
    mask = draw(st.sampled_from([lambda *_: None, make.mask]))(*shape)
    k, v = make(heads, keys, depth), make(heads, keys, width)
    q = make(*draw(st.sampled_from([(), (2,)])), heads * group, queries, depth)
    return Args(q, k, v, mask, causal=draw(st.booleans()), scale=0.01)


def _filter(distance, method, antialias):
    d = np.abs(distance)
    if method == "linear":
        return np.maximum(1 - d, 0)
    a = -0.5 if antialias else -0.75
    return np.select(
        [d < 1, d < 2], [(a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2]
    )


def _resampling(given, wanted, method, antialias, align_corners):
    """Return the (wanted, given) matrix that resizes one axis."""
    at = np.arange(wanted)
    if method == "nearest":
        centres = ((at + 0.5) * float(np.float32(given) / np.float32(wanted))).astype(np.float32)
        return np.eye(given)[np.minimum(centres.astype(int), given - 1)]
    scale = (given - 1) / max(wanted - 1, 1) * (wanted > 1) if align_corners else given / wanted
    centres = scale * at if align_corners and not antialias else scale * (at + 0.5) - 0.5
    # Past the border, antialiasing leaves a tap out. Otherwise the border's pixel repeats.
    taps = np.arange(given) if antialias else np.arange(-3, given + 3)
    stretch = max(scale, 1) if antialias else 1
    weights = _filter((taps - centres[:, None]) / stretch, method, antialias)
    weights = weights @ np.eye(given)[np.clip(taps, 0, given - 1)]
    return weights / weights.sum(1, keepdims=True)


def resize(x, size, method="linear", *, antialias=False, align_corners=False):
    x = np.asarray(x)
    rows, columns = (
        np.eye(given)
        if given == wanted
        else _resampling(given, wanted, method, antialias, align_corners)
        for given, wanted in zip(x.shape[-3:-1], size, strict=True)
    )

    def resized(f):
        tall = np.einsum("ih,...hwc->...iwc", f(rows), f(x.astype(np.float64)))
        return np.einsum("jw,...iwc->...ijc", f(columns), tall)

    exact = resized(np.positive)
    if x.dtype == np.uint8:
        slack = method != "nearest"
        low, high = (np.clip(np.clip(np.rint(exact), 0, 255) + e, 0, 255) for e in (-slack, slack))
        return Estimate((low + high) / 2, (high - low) / 2, x.dtype)
    info = np.finfo(dtypes.accumulator(x.dtype))
    # A position is rounded too, so even a weight of zero may be a little off.
    largest = np.abs(x.astype(np.float64)).max(initial=0)
    error = 32 * info.eps * resized(np.abs) + 1e-13 * largest + 8 * info.smallest_subnormal
    return Estimate(exact, error * (method != "nearest"), x.dtype)


def _resize_samples(make):
    yield Args(make(37, 67, 3), (16, 21), antialias=True)
    yield Args(make(2, 9, 13, 20), (19, 30), "cubic")
    yield Args(make(9, 67, 1), (9, 131))
    yield Args(make(9, 13, 4), (20, 7), "nearest")


def _draw_resize(draw, make):
    height, width, channels, *size = (draw(strategies.lengths) or 6 for _ in range(5))
    method = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    option = (
        None if method == "nearest" else draw(st.sampled_from([None, "antialias", "align_corners"]))
    )
    x = make(*draw(st.sampled_from([(), (2,)])), height, width, min(channels, 17))
    return Args(x, tuple(size), method, **({option: True} if option else {}))


def conv_transpose2d(
    x, weights, bias=None, *, stride=1, padding=0, output_padding=0, dilation=1, groups=1
):
    dtype, info, x, weights, bias = _in_float64(x, weights, bias)
    stride, padding, extra, dilation = (
        np.broadcast_to(pair, 2) for pair in (stride, padding, output_padding, dilation)
    )
    *window, channels, count = weights.shape
    reach = (np.array(x.shape[1:3]) - 1) * stride + 1
    whole = reach + (np.array(window) - 1) * dilation + extra

    def scattered(f):
        y = np.zeros((len(x), *whole, groups, count))
        pixels = f(x).reshape(*x.shape[:3], groups, channels // groups)
        for tap in np.ndindex(*window):
            down, across = map(slice, tap * dilation, tap * dilation + reach, stride)
            filters = f(weights[tap]).reshape(groups, channels // groups, count)
            y[:, down, across] += np.einsum("nhwgc,gck->nhwgk", pixels, filters)
        down, across = map(slice, padding, whole - padding)
        y = y.reshape(len(x), *whole, groups * count)[:, down, across]
        return y + f(0 if bias is None else bias)

    terms = math.prod(window) * channels + 2
    error = terms * (info.eps * scattered(np.abs) + info.smallest_subnormal)
    return Estimate(scattered(np.positive), error, dtype)


def _draw_conv_transpose(draw, make):
    def pair(low, high):
        return np.array([draw(st.integers(low, high)) for _ in range(2)])

    size, window, stride, dilation = pair(1, 6), pair(1, 4), pair(1, 4), pair(1, 3)
    groups, (depth, count) = draw(st.integers(1, 3)), pair(1, 5)
    options = {
        "stride": stride,
        "dilation": dilation,
        "output_padding": np.minimum(pair(0, 3), np.maximum(stride, dilation) - 1),
        "padding": np.minimum(pair(0, 4), ((size - 1) * stride + (window - 1) * dilation) // 2),
    }
    bias = make(groups * count) if draw(st.booleans()) else None
    x, weights = make(2, *size, groups * depth), make(*window, groups * depth, count)
    options = {name: tuple(value.tolist()) for name, value in options.items()}
    return Args(x, weights, bias, **options, groups=groups)


_ROWS = [(1, 1), (701, 3), (131, 16), (37, 67), (2, 20011)]
_SMALL_ROWS = [(3, width) for width in SMALL_WIDTHS] + [(2, 1031)]

SPECS = [
    OpSpec(
        "log_softmax",
        log_softmax,
        dtypes.FLOATS,
        _norm_samples(_ROWS[2:], vectors=0),
        example=lambda make: Args(make(5, 67)),
        fuzzed=["a(2, 3), -1, out=a(2, 3)", "a(2, 3), 0"],
        small_samples=no_samples,
        empty_samples=lambda make: [Args(make(*EMPTY), axis) for axis in range(3)],
        drawn=_draw_log_softmax,
        overlapping={"rows": lambda a, b: Args(a), "columns": lambda a, b: Args(a, 0)},
        is_minor=True,
    ),
    OpSpec(
        "layer_norm",
        layer_norm,
        dtypes.FLOATS,
        _norm_samples(_ROWS, vectors=2),
        example=lambda make: Args(make(37, 4), make(4), make(4)),
        fuzzed=["a(2, 3), a(3), a(3), eps=0.5, out=a(2, 3)"],
        operands=["x", "weight", "bias"],
        small_samples=_norm_samples(_SMALL_ROWS, vectors=2),
        empty_samples=lambda make: [Args(make(*EMPTY), make(3), make(3))],
        drawn=_draw_norm(vectors=2),
        overlapping={"vectors": lambda a, b: Args(a, b[0], b[-1])},
        in_place=lambda x, other: [Args(x, other[0], other[-1])],
    ),
    OpSpec(
        "rms_norm",
        rms_norm,
        dtypes.FLOATS,
        _norm_samples(_ROWS[1:], vectors=1),
        example=lambda make: Args(make(37, 4), make(4)),
        fuzzed=["a(2, 3), a(3), eps=0.5, out=a(2, 3)"],
        operands=["x", "weight"],
        small_samples=no_samples,
        empty_samples=lambda make: [Args(make(*EMPTY), make(3))],
        drawn=_draw_norm(vectors=1),
        is_minor=True,
    ),
    OpSpec(
        "attention",
        attention,
        dtypes.FLOATS,
        _attention_samples,
        example=lambda make: Args(
            make(4, 5, 3), make(2, 7, 3), make(2, 7, 4), make.mask(5, 7), scale=0.01
        ),
        fuzzed=[
            "a(4, 5, 3), a(2, 6, 3), a(2, 6, 7), a(5, 6), causal=True, scale=0.5, out=a(4, 5, 7)",
            "a(5, 3), a(6, 3), a(6, 3), a(6, dtype='?')",
        ],
        operands=["q", "k", "v", "mask"],
        empty_samples=lambda make: [Args(make(2, 0, 3), make(2, 5, 3), make(2, 5, 4))],
        small_samples=lambda make: [
            Args(make(2, 2, 4), make(1, keys, 4), make(1, keys, 4), make.mask(2, keys), scale=0.01)
            for keys in (7, 40)
        ],
        drawn=_draw_attention,
        overlapping={"all": lambda a, b: Args(a, b[:5], b[:5])},
    ),
    OpSpec(
        "resize",
        resize,
        [np.dtype("u1"), *dtypes.FLOATS],
        _resize_samples,
        example=lambda make: Args(make(9, 7, 3), (5, 11)),
        fuzzed=[
            "a(4, 5, 3), (2, 7), 'cubic', antialias=True, align_corners=False, out=a(2, 7, 3)",
            "a(2, 4, 5, 3), (2, 7), 'nearest'",
        ],
        empty_samples=lambda make: [Args(make(0, 4, 5, 3), (2, 2))],
        drawn=_draw_resize,
    ),
    OpSpec(
        "conv_transpose2d",
        conv_transpose2d,
        dtypes.FLOATS,
        example=lambda make: Args(make(2, 3, 4, 3), make(3, 2, 3, 4), make(4), stride=2, padding=1),
        fuzzed=[
            "a(1, 3, 3, 4), a(2, 2, 4, 2), a(4), stride=2, padding=1, output_padding=1, "
            "dilation=1, groups=2, out=a(1, 5, 5, 4)",
            "a(1, 3, 5, 4), a(2, 2, 4, 6), stride=(2, 1)",
        ],
        operands=["x", "weights", "bias"],
        small_samples=no_samples,  # It runs as convolutions.
        empty_samples=lambda make: [Args(make(0, 3, 4, 3), make(2, 2, 3, 4))],
        drawn=_draw_conv_transpose,
        is_minor=True,
    ),
]
