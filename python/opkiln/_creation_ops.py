"""Arrays of zeros, of ones and of ranges. They are `fill` and `asarray` by other names."""

from __future__ import annotations

import numpy as np

from opkiln import _core
from opkiln._convert import extended_dtype
from opkiln._devices import asarray
from opkiln._errors import blaming, describe
from opkiln._typing import AnyDType, ArrayLike, DeviceLike, Out, Result, Shape


def zeros(
    shape: Shape, dtype: AnyDType = None, *, device: DeviceLike = None, out: Out = None
) -> Result:
    """Return an array of zeros, by default float64.

    Examples
    --------
    >>> zeros(2, "int8")
    array([0, 0], dtype=int8)
    """
    with blaming("zeros"):
        return _core.fill(shape, np.zeros((), extended_dtype(dtype)), None, device, out)


def ones(
    shape: Shape, dtype: AnyDType = None, *, device: DeviceLike = None, out: Out = None
) -> Result:
    """Return an array of ones, by default float64.

    Examples
    --------
    >>> ones(2)
    array([1., 1.])
    """
    with blaming("ones"):
        return _core.fill(shape, np.ones((), extended_dtype(dtype)), None, device, out)


def _like(x: ArrayLike, value: ArrayLike, dtype: AnyDType, device: DeviceLike, out: Out) -> Result:
    model = _core.as_array(x, "x")
    if isinstance(model, _core.StandIn) and out is not None:
        raise TypeError("out cannot be used with the stand-ins of a Program")
    dtype = model.dtype.newbyteorder("=") if dtype is None else dtype
    return _core.fill(model.shape, value, dtype, model.device if device is None else device, out)


def ones_like(
    x: ArrayLike, /, dtype: AnyDType = None, *, device: DeviceLike = None, out: Out = None
) -> Result:
    """Return ones with the shape of `x`, and by default its dtype and device.

    Examples
    --------
    >>> ones_like([5, 6])
    array([1, 1])
    """
    with blaming("ones_like"):
        return _like(x, 1, dtype, device, out)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: AnyDType = None,
    *,
    device: DeviceLike = None,
    out: Out = None,
) -> Result:
    """Return `fill_value` with the shape of `x`, and by default its dtype and device.

    Examples
    --------
    >>> full_like([5, 6], 9)
    array([9, 9])
    """
    with blaming("full_like"):
        return _like(x, fill_value, dtype, device, out)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: AnyDType = None,
    device: DeviceLike = None,
    out: Out = None,
) -> Result:
    """Return the numbers from `start` up to `stop`, or from 0 up to `start`, as NumPy does.

    They must be real. `numpy.arange` computes them on the host.

    Examples
    --------
    >>> arange(1, 7, 2)
    array([1, 3, 5])
    """
    with blaming("arange"):
        for name, number in (
            ("start", start),
            ("stop", 0 if stop is None else stop),
            ("step", step),
        ):
            if not isinstance(number, int | float | np.integer | np.floating):
                raise TypeError(f"{name} is {describe(number)}; it must be a real number")
        if step == 0:
            raise ValueError("step is 0; the range would never end")
        first, end = (0, start) if stop is None else (start, stop)
        wanted = None if dtype is None else extended_dtype(dtype).newbyteorder("=")
        numbers = np.arange(first, end, step, dtype=wanted)
        if out is None:
            return asarray(numbers, device=device)
        return _core.fill(numbers.shape, numbers, None, device, out)
