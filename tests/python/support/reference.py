"""What each op must return, in NumPy, under the op's own name and signature."""

import functools

import numpy as np

from support import dlpack, dtypes, layouts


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


def _scaled(x, weight):
    weight = x.dtype.type(weight)
    if x.dtype.kind != "c":
        return weight * x
    # NumPy's own complex product uses fused multiply-adds on some machines.
    result = np.empty_like(x)
    result.real = weight.real * x.real - weight.imag * x.imag
    result.imag = weight.real * x.imag + weight.imag * x.real
    return result


def add_n(arrays, *, weights=None):
    arrays = [_plain(x) for x in arrays]
    dtype = np.result_type(*arrays)
    accumulator = np.float32 if dtype in dtypes.HALVES else dtype
    with np.errstate(all="ignore"):
        terms = [np.asarray(x, dtype).astype(accumulator) for x in arrays]
        if weights is not None:
            terms = [_scaled(x, weight) for x, weight in zip(terms, weights, strict=True)]
        return np.asarray(functools.reduce(np.add, terms)).astype(dtype)
