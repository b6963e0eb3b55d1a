"""Ops that slide a window over images of shape (batch, height, width, channels)."""

from __future__ import annotations

from typing import Literal, SupportsIndex, overload

from opkiln import _core
from opkiln._typing import ArrayLike, Ints, Out, Padding, Pair, Result


@overload
def max_pool2d(
    x: ArrayLike,
    /,
    window: Pair,
    stride: Pair | None = None,
    padding: Padding = "valid",
    *,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
    out: Out = None,
) -> Result: ...
@overload
def max_pool2d(
    x: ArrayLike,
    /,
    window: Pair,
    stride: Pair | None = None,
    padding: Padding = "valid",
    *,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: Literal[True],
    out: Out = None,
) -> tuple[Result, Result]: ...
def max_pool2d(
    x: ArrayLike,
    /,
    window: Pair,
    stride: Pair | None = None,
    padding: Padding = "valid",
    *,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    out: Out = None,
) -> Result | tuple[Result, Result]:
    """Return the maximum of each window of the NHWC images `x`. NaN beats every number.

    `window`, `stride` and `dilation` are an integer or (height, width); the stride defaults to the
    window. `padding` is "valid", "same", an integer, (height, width) or
    ((top, bottom), (left, right)). `ceil_mode` keeps a last window that hangs over the edge.

    With `return_indices`, also return the position `y * width + x` of each window's first maximum.

    Examples
    --------
    >>> max_pool2d(np.arange(8).reshape(1, 2, 4, 1), 2).ravel()
    array([5, 7])
    """
    return _core.max_pool2d(x, window, stride, padding, dilation, ceil_mode, return_indices, out)


def avg_pool2d(
    x: ArrayLike,
    /,
    window: Pair,
    stride: Pair | None = None,
    padding: Padding = "valid",
    *,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    out: Out = None,
) -> Result:
    """Return the mean of each window of the NHWC images `x`. The geometry is as for `max_pool2d`.

    With `count_include_pad`, cells of padding count as zeros. Cells past the padding never count.

    Examples
    --------
    >>> avg_pool2d(np.arange(8.0).reshape(1, 2, 4, 1), 2).ravel()
    array([2.5, 4.5])
    """
    return _core.avg_pool2d(x, window, stride, padding, dilation, ceil_mode, count_include_pad, out)


def depthwise_conv2d(
    x: ArrayLike,
    weights: ArrayLike,
    /,
    bias: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = "valid",
    dilation: Pair = 1,
    activation: str | None = None,
    out: Out = None,
) -> Result:
    """Correlate each channel of the NHWC images `x` with its own filters.

    `weights` is (height, width, channels), or (height, width, channels, M) for M filters per
    channel; filter m of channel c gives channel `c * M + m`. Then `bias` is added, and
    `activation` applied: None, "relu", "relu6" or "hard_swish". The geometry is as for
    `max_pool2d`.

    Examples
    --------
    >>> depthwise_conv2d(np.arange(4.0).reshape(1, 1, 4, 1), [[[1.0], [10.0]]]).ravel()
    array([10., 21., 32.])
    """
    return _core.depthwise_conv2d(x, weights, bias, stride, padding, dilation, activation, out)


def conv2d(
    x: ArrayLike,
    weights: ArrayLike,
    /,
    bias: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = "valid",
    dilation: Pair = 1,
    groups: SupportsIndex = 1,
    activation: str | None = None,
    out: Out = None,
) -> Result:
    """Correlate the NHWC images `x` with `weights` of (height, width, channels // groups, filters).

    With `groups`, the channels and the filters are each cut into so many blocks, and a filter reads
    only its own block's channels. The rest is as for `depthwise_conv2d`.

    Examples
    --------
    >>> conv2d(np.ones((1, 3, 3, 2)), np.ones((2, 2, 2, 1)), [0.5]).ravel()
    array([8.5, 8.5, 8.5, 8.5])
    """
    return _core.conv2d(x, weights, bias, stride, padding, dilation, groups, activation, out)


def linear(
    x: ArrayLike,
    weights: ArrayLike,
    /,
    bias: ArrayLike | None = None,
    *,
    activation: str | None = None,
    out: Out = None,
) -> Result:
    """Return `activation(x @ weights + bias)`, for `weights` of (channels, filters).

    Examples
    --------
    >>> linear([1.0, 2.0], [[1.0, -1.0], [10.0, -10.0]], activation="relu")
    array([21.,  0.])
    """
    return _core.linear(x, weights, bias, activation, out)


def conv_transpose2d(
    x: ArrayLike,
    weights: ArrayLike,
    /,
    bias: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    output_padding: Pair = 0,
    dilation: Pair = 1,
    groups: SupportsIndex = 1,
    out: Out = None,
) -> Result:
    """Return the transposed convolution of NHWC images, with PyTorch's geometry.

    `weights` is (height, width, channels, filters // groups). `padding` is cropped from the result,
    and `output_padding` is added at its bottom and right.

    Examples
    --------
    >>> conv_transpose2d(np.ones((1, 1, 2, 1)), np.ones((1, 3, 1, 1)), stride=2).ravel()
    array([1., 1., 2., 1., 1.])
    """
    return _core.conv_transpose2d(
        x, weights, bias, stride, padding, dilation, output_padding, groups, out
    )


def resize(
    x: ArrayLike,
    /,
    size: Ints,
    method: str = "linear",
    *,
    antialias: bool = False,
    align_corners: bool = False,
    out: Out = None,
) -> Result:
    """Resize an HWC image or NHWC images, of uint8 or floats, to `size`, a (height, width).

    "nearest", "linear" and "cubic" give the values of PyTorch's "nearest-exact", "bilinear" and
    "bicubic". Use `antialias` to shrink a photo.

    Examples
    --------
    >>> resize(np.uint8([[[0], [100]]]), (1, 4)).ravel()
    array([  0,  25,  75, 100], dtype=uint8)
    """
    return _core.resize(x, size, method, antialias, align_corners, out)
