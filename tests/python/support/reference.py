"""What each op must return, in NumPy, under the op's own name and signature.

Where the contract leaves the order of a sum open, the result is an `Estimate` in float64.
"""

import functools

import numpy as np

from support import dlpack, dtypes, layouts
from support.checks import Estimate
from support.windows import GeometryError, Windows

SOFTMAX_RELATIVE_ERROR = {"float32": 2e-5, "float64": 1e-12}
SIGMOID_RELATIVE_ERROR = {"float32": 2e-6, "float64": 1e-13}


def _plain(x):
    return layouts.values_of(x) if isinstance(x, np.ndarray | dlpack.Tensor) else x


def concat(arrays, axis=0, *, dtype=None):
    return np.concatenate([_plain(x) for x in arrays], axis, dtype=dtype)


def stack(arrays, axis=0, *, dtype=None):
    return np.stack([_plain(x) for x in arrays], axis, dtype=dtype)


def split(x, indices_or_sections, axis=0):
    return np.split(_plain(x), indices_or_sections, axis)


def constant(value, dtype=None):
    return np.array(_plain(value), dtype)


def fill(shape, fill_value, dtype=None):
    return np.full(shape, _plain(fill_value), dtype)


def zeros_like(x, dtype=None):
    return np.zeros_like(_plain(x), dtype)


def tile(x, reps):
    return np.tile(_plain(x), reps)


def reshape(x, shape):
    return np.reshape(_plain(x), shape)


def transpose(x, axes=None):
    return np.transpose(_plain(x), axes).copy()


def pad(x, pad_width, mode="constant", *, constant_values=0):
    return np.pad(_plain(x), pad_width, mode, constant_values=_plain(constant_values))


def _product(a, b):
    if a.dtype.kind != "c":
        return a * b
    # NumPy's own complex product uses fused multiply-adds on some machines.
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), a.dtype)
    result.real = a.real * b.real - a.imag * b.imag
    result.imag = a.real * b.imag + a.imag * b.real
    return result


def add_n(arrays, *, weights=None):
    arrays = [_plain(x) for x in arrays]
    dtype = np.result_type(*arrays)
    accumulator = dtypes.accumulator(dtype)
    with np.errstate(all="ignore"):
        terms = [np.asarray(x, dtype).astype(accumulator) for x in arrays]
        if weights is not None:
            terms = [_product(accumulator.type(w), x) for x, w in zip(terms, weights, strict=True)]
        return np.asarray(functools.reduce(np.add, terms)).astype(dtype)


def _promoted(*operands):
    """Return the result's dtype, and the operands rounded to it and widened to its accumulator."""
    operands = [_plain(x) for x in operands]
    given = [x for x in operands if x is not None]
    strong = [x for x in given if type(x) not in (int, float)]
    # Beside bfloat16, NumPy does not treat a Python float as weak.
    all_bfloat16 = {np.asarray(x).dtype for x in strong} == {dtypes.BFLOAT16}
    dtype = dtypes.BFLOAT16 if all_bfloat16 else np.result_type(*given)
    wide = dtypes.accumulator(dtype)
    return dtype, *(x if x is None else np.asarray(x, dtype).astype(wide) for x in operands)


@np.errstate(all="ignore")
def add(a, b):
    dtype, a, b = _promoted(a, b)
    return np.asarray(a + b).astype(dtype)


@np.errstate(all="ignore")
def multiply(a, b):
    dtype, a, b = _promoted(a, b)
    return np.asarray(_product(a, b)).astype(dtype)


def add_padded(arrays, channels=None):
    arrays = [_plain(x) for x in arrays]
    channels = max(x.shape[-1] for x in arrays) if channels is None else channels
    return add_n(
        [np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, channels - x.shape[-1])]) for x in arrays]
    )


@np.errstate(all="ignore")
def relu(x, *, alpha=0.0, clip=None):
    dtype, x, clip = _promoted(x, clip)
    alpha = np.asarray(_plain(alpha)).astype(x.dtype)
    y = np.where(x <= 0, np.where(alpha == 0, 0, alpha * x), x)
    return np.asarray(y if clip is None else np.minimum(y, clip)).astype(dtype)


@np.errstate(all="ignore")
def clip(x, min=None, max=None):
    dtype, x, min, max = _promoted(x, min, max)
    # Unlike numpy.clip, this says which of two equal zeros stays.
    if min is not None:
        x = np.where((x < min) | np.isnan(min), min, x)
    if max is not None:
        x = np.where((x > max) | np.isnan(max), max, x)
    return x.astype(dtype)


@np.errstate(all="ignore")
def softmax(x, axis=-1):
    dtype, x = _promoted(x)
    wide = x.astype(np.float64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    exact = powers / powers.sum(axis, keepdims=True)
    # The bound is relative for normal results only.
    error = SOFTMAX_RELATIVE_ERROR[x.dtype.name] * np.maximum(exact, np.finfo(x.dtype).tiny)
    return Estimate(exact, np.where(x == -np.inf, 0, error), dtype)


@np.errstate(all="ignore")
def sigmoid(x):
    dtype, x = _promoted(x)
    wide = x.astype(np.float64)
    power = np.exp(-np.abs(wide))
    exact = np.where(wide < 0, power, 1) / (1 + power)
    error = SIGMOID_RELATIVE_ERROR[x.dtype.name] * exact + np.finfo(x.dtype).smallest_subnormal
    return Estimate(np.asarray(exact), np.where(np.isinf(x), 0, error), dtype)


@np.errstate(all="ignore")
def hard_sigmoid(x, alpha=1 / 6, beta=0.5):
    dtype, x = _promoted(x)
    alpha, beta = (float(x.dtype.type(value)) for value in (alpha, beta))
    product, info = alpha * x.astype(np.float64), np.finfo(x.dtype)
    error = 2 * info.eps * (np.minimum(np.abs(product), 2 + abs(beta)) + abs(beta))
    error = np.where(np.isinf(x), 0, error + info.smallest_subnormal)
    return Estimate(np.asarray(np.clip(product + beta, 0, 1)), error, dtype)


def _activated(total, error, activation, accumulator, dtype):
    """Estimate the activation of a sum that is within `error` of `total`."""
    # An infinite term leaves nothing to round, even where the activation makes the sum finite.
    error = np.nan_to_num(error, posinf=0)
    if activation != "hard_swish":
        low, high = {None: (-np.inf, None), "relu": (0, None), "relu6": (0, 6)}[activation]
        return Estimate(np.asarray(np.clip(total, low, high)), error, dtype)
    exact, info = np.maximum(total, -3) * np.clip((total + 3) / 6, 0, 1), np.finfo(accumulator)
    # The slope is at most 1.5, and the formula has four roundings of its own.
    own = np.where(total > 4, 0, 3 * info.eps * np.abs(exact) + info.smallest_subnormal)
    return Estimate(np.asarray(exact), 1.5 * error + own, dtype)


@np.errstate(all="ignore")
def hard_swish(x):
    dtype, x = _promoted(x)
    return _activated(x.astype(np.float64), 0, "hard_swish", x.dtype, dtype)


def _pool_windows(x, window, stride, *geometry):
    windows = Windows(x.shape, window, window if stride is None else stride, *geometry)
    if not windows.inside.any(axis=-2).all():
        raise GeometryError("a window holds no cell")
    return windows


def _sum_error(terms, dtype):
    """Bound the error of a sum over the taps, in any order, with two more roundings."""
    info = np.finfo(dtype)
    return (terms.shape[-2] + 2) * (info.eps * np.abs(terms).sum(-2) + info.smallest_subnormal)


@np.errstate(all="ignore")
def max_pool2d(
    x, window, stride=None, padding="valid", *, dilation=1, ceil_mode=False, return_indices=False
):
    dtype, x = _promoted(x)
    windows = _pool_windows(x, window, stride, padding, dilation, ceil_mode)
    cells = windows.cells(x)
    lowest = np.iinfo(dtype).min if dtype in dtypes.INTEGERS else -np.inf
    largest = cells.max(-2, keepdims=True, initial=lowest, where=windows.inside)
    first = (windows.inside & ((cells == largest) | np.isnan(cells))).argmax(-2, keepdims=True)
    values, indices = (
        np.take_along_axis(items, first, -2)[..., 0, :] for items in (cells, windows.positions)
    )
    return (values.astype(dtype), indices) if return_indices else values.astype(dtype)


@np.errstate(all="ignore")
def avg_pool2d(
    x, window, stride=None, padding="valid", *, dilation=1, ceil_mode=False, count_include_pad=False
):
    dtype, x = _promoted(x)
    windows = _pool_windows(x, window, stride, padding, dilation, ceil_mode)
    terms = np.where(windows.inside, windows.cells(x.astype(np.float64)), 0)
    count = (windows.inside_padding if count_include_pad else windows.inside).sum(-2)
    return Estimate(terms.sum(-2) / count, _sum_error(terms, x.dtype) / count, dtype)


@np.errstate(all="ignore")
def depthwise_conv2d(
    x, weights, bias=None, *, stride=1, padding="valid", dilation=1, activation=None
):
    dtype, x, weights, bias = _promoted(x, weights, bias)
    windows = Windows(x.shape, weights.shape[:2], stride, padding, dilation)
    repeated = x.astype(np.float64).repeat(weights.shape[3] if weights.ndim == 4 else 1, axis=-1)
    taps = weights.reshape(weights.shape[0] * weights.shape[1], repeated.shape[-1])
    terms = np.where(windows.inside, windows.cells(repeated) * taps, 0)
    if bias is not None:
        terms = np.insert(terms, 0, bias, axis=-2)
    return _activated(terms.sum(-2), _sum_error(terms, x.dtype), activation, x.dtype, dtype)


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
    return _activated(total, error, activation, accumulator, dtype)


@np.errstate(all="ignore")
def conv2d(
    x, weights, bias=None, *, stride=1, padding="valid", dilation=1, groups=1, activation=None
):
    height, width, depth, count = np.shape(_plain(weights))
    if groups > 1 and depth == 1:
        filters = np.reshape(_plain(weights), (height, width, groups, count // groups))
        geometry = {"stride": stride, "padding": padding, "dilation": dilation}
        return depthwise_conv2d(x, filters, bias, **geometry, activation=activation)
    dtype, x, weights, bias = _promoted(x, weights, bias)
    windows = Windows(x.shape, (height, width), stride, padding, dilation)
    cells = np.where(windows.inside, windows.cells(x), 0)
    pixels, terms = cells.shape[:3], height * width * depth
    rows = cells.reshape(*cells.shape[:4], groups, depth).swapaxes(3, 4)
    filters = weights.reshape(terms, groups, count // groups)
    return _affine(rows.reshape(*pixels, groups, terms), filters, bias, activation, dtype)


@np.errstate(all="ignore")
def linear(x, weights, bias=None, *, activation=None):
    dtype, x, weights, bias = _promoted(x, weights, bias)
    return _affine(x[..., None, :], weights[:, None], bias, activation, dtype)
