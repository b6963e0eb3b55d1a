"""The cells that a sliding window reads, worked out from the contract."""

import numpy as np


class GeometryError(Exception):
    """The op must refuse this geometry."""


def _pair(value):
    return (value, value) if np.isscalar(value) else tuple(value)


def _tap_coordinates(length, size, stride, padding, dilation, ceil_mode):
    """Return the coordinate of each [output, tap] on one axis, and where the padding ends."""
    extent = (size - 1) * dilation + 1
    if padding == "same":
        count = -(-length // stride)
        total = max((count - 1) * stride + extent - length, 0)
        before, after = total // 2, total - total // 2
    else:
        before, after = _pair(0 if padding == "valid" else padding)
        room = length + before + after - extent
        count = room // stride + 1
        if ceil_mode and room % stride and count * stride - before < length:
            count += 1
    if count <= 0:
        raise GeometryError("the window does not fit")
    starts = np.arange(count) * stride - before
    return starts[:, None] + np.arange(size) * dilation, length + after


class Windows:
    """Each attribute is indexed [1, output row, output column, tap, 1], taps in row-major order."""

    def __init__(self, shape, window, stride, padding, dilation, ceil_mode=False):
        _, height, width, _ = shape
        padding = padding.lower() if isinstance(padding, str) else padding
        axes = zip((height, width), *map(_pair, (window, stride, padding, dilation)), strict=True)
        (y, y_end), (x, x_end) = (_tap_coordinates(*axis, ceil_mode) for axis in axes)
        grid = np.broadcast_arrays(y[:, None, :, None], x[None, :, None, :])
        y, x = (axis.reshape(1, *axis.shape[:2], -1, 1) for axis in grid)

        self.inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        self.inside_padding = (y < y_end) & (x < x_end)
        self.positions = np.where(self.inside, y * width + x, 0)

    def cells(self, images):
        """Return [image, output row, output column, tap, channel]. Only those `inside` count."""
        batch, height, width, channels = images.shape
        return images.reshape(batch, height * width, channels)[:, self.positions[0, ..., 0]]
