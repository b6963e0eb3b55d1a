"""Merging per-channel scales and shifts with each other, and into a layer's weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

import opkiln as ok
from opkiln._typing import HostArray, Result
from opkiln.onnx._value import Value

Factor = HostArray | None  # In float64. None leaves the data as it is.


@dataclasses.dataclass(frozen=True)
class Affine:
    """A pending `y * scale + shift`, where only `emit` knows `y`."""

    emit: Callable[[Factor, Factor], Result]
    shape: tuple[int, ...]  # Of `scale` and `shift`: (1, C, 1, 1), say.
    scale: Factor = None
    shift: Factor = None

    def __call__(self) -> Result:
        return self.emit(self.scale, self.shift)


def is_float(x: Value) -> bool:
    return x.dtype.kind == "f" or x.dtype.name == "bfloat16"


def is_half(x: Value) -> bool:
    return is_float(x) and x.dtype.itemsize == 2


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def merged(x: Value, scale: HostArray | None, shift: HostArray | None) -> Value | None:
    """Return `x * scale + shift` as part of the work that is pending for `x`, if it can be."""
    old = x.pending
    if not isinstance(old, Affine):
        return None
    if not all(factor is None or _fits(factor.shape, old.shape) for factor in (scale, shift)):
        return None
    if scale is not None and is_half(x):
        return None  # Scaled weights could leave the narrow range of a half type.
    new_scale, new_shift = old.scale, old.shift
    if scale is not None:
        scale = np.broadcast_to(scale.astype(np.float64), old.shape)
        new_scale = scale if new_scale is None else new_scale * scale
        new_shift = None if new_shift is None else new_shift * scale
    if shift is not None:
        shift = np.broadcast_to(shift.astype(np.float64), old.shape)
        new_shift = shift if new_shift is None else new_shift + shift
    if not all(f is None or np.isfinite(f.astype(x.dtype)).all() for f in (new_scale, new_shift)):
        return None
    return Value(
        x.shape, x.dtype, x.device, x.order, Affine(old.emit, old.shape, new_scale, new_shift)
    )


def scaled(x: Value, scale: HostArray, shift: HostArray | None = None) -> Value | None:
    """Return `x * scale + shift`, open to merging, unless that broadcasts `x`.

    A chain never starts at a shift: `(x - mean) * scale` is accurate for an `x` near the mean,
    and `x * scale - mean * scale` is not.
    """
    if (value := merged(x, scale, shift)) is not None:
        return value
    if not (is_float(x) and _fits(scale.shape, x.shape)):
        return None
    data, shape = x.data, (1,) * (x.ndim - scale.ndim) + scale.shape

    def emit(scale: Factor, shift: Factor) -> Result:
        product = ok.multiply(data, x.like(scale).laid_out(x.order))
        return product if shift is None else ok.add(product, x.like(shift).laid_out(x.order))

    factors = (f if f is None else f.astype(np.float64).reshape(shape) for f in (scale, shift))
    return Value(x.shape, x.dtype, x.device, x.order, Affine(emit, shape, *factors))
