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
    `((top, bottom), (left, right))`, and never wins. `ceil_mode` keeps a last window that hangs
    over the edge.

    With `return_indices` it returns `(values, indices)`, and `out` takes the values only. An index
    is the int64 position `y * width + x` of the window's first maximum, in row-major order. Of
    several NaNs it is the first's, where PyTorch gives the last's.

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

    With `count_include_pad`, cells of padding count as zeros. Cells past the padding, which
    `ceil_mode` can reach, never count. It sums before it divides, so a sum that overflows gives
    infinity even if the mean would fit.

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
    """Correlate each channel of the NHWC images `x` with its own filters, which are not flipped.

    `weights` is (height, width, channels), or (height, width, channels, M) for M filters per
    channel; filter m of channel c gives channel `c * M + m`. Then `bias`, with one number for each
    channel of the result, is added, and `activation` applied: None, "relu", "relu6" or
    "hard_swish". The geometry is as for `max_pool2d`.

    `x`, `weights` and `bias` are promoted together, so float64 weights make a float32 image
    float64. The weights are read on each call, with no packing step. Taps that fall on padding are
    skipped and not multiplied by zero, which shows only with an infinite or NaN weight.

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

    For PyTorch's or ONNX's weights, pass `weights.transpose(2, 3, 1, 0)`. They are read on each
    call, and a `Program` packs them once. With `groups`, the channels and the filters are each cut
    into so many equal blocks, and a filter reads only its own block's channels.

    Padding counts as zeros that are multiplied, so an infinite weight over it gives NaN. The
    exception is `groups == channels > 1`, which runs as `depthwise_conv2d`. The geometry, `bias`,
    `activation` and promotion are as for that op.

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

    `x` is (..., channels). For the weights of a `torch.nn.Linear`, pass their transpose. `bias`,
    `activation` and promotion are as for `conv2d`. With no channels, every sum is 0.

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

    `weights` is (height, width, channels, filters // groups). For PyTorch's, pass
    `weights.transpose(2, 3, 0, 1)`. `bias` has one number per filter.

    `padding` is cropped from the result, and has any form that `max_pool2d` takes but "same".
    `output_padding` is added at the bottom and right, and is less than the stride or the dilation.
    An axis has `(input - 1) * stride + (size - 1) * dilation + 1` outputs before those two.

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
    "bicubic". Use `antialias` to shrink a photo: it widens the filter, so that every pixel counts.
    "nearest" with `antialias` or `align_corners` is a ValueError.

    The result has the dtype of `x`. A uint8 result is within 1 of the float one, rounded and
    clipped. A cubic result in floats may overshoot the range of `x`.

    Examples
    --------
    >>> resize(np.uint8([[[0], [100]]]), (1, 4)).ravel()
    array([  0,  25,  75, 100], dtype=uint8)
    """
    return _core.resize(x, size, method, antialias, align_corners, out)
