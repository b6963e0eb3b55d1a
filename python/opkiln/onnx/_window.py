"""ONNX's 1-D and 2-D windows in the terms of the 2-D ops. A 1-D signal is an image of one row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import opkiln as ok
from opkiln._typing import Result
from opkiln.onnx._graph import Node
from opkiln.onnx._value import Axes, Value


@dataclass(frozen=True)
class Window:
    """Each field has an entry for the height and one for the width."""

    size: list[int]
    stride: list[int]
    dilation: list[int]
    padding: list[tuple[int, int]]
    output: list[int]  # Without `ceil_mode`.


def _attribute(node: Node, name: str, count: int, least: int) -> list[int]:
    values: list[int] = node.attributes.get(name) or [least] * count
    if len(values) != count or min(values) < least:
        raise ValueError(f"{name} is {values}; it must be {count} integers of at least {least}")
    return values


def window_of(node: Node, x: Value, kernel: Sequence[int]) -> Window:
    rank = len(kernel)
    if rank not in (1, 2) or x.ndim != rank + 2:
        raise ValueError(
            f"the window is {tuple(kernel)} and the input has shape {x.shape}; they must both "
            "have one or two spatial axes"
        )
    strides, dilations = (_attribute(node, name, rank, 1) for name in ("strides", "dilations"))
    pads = _attribute(node, "pads", 2 * rank, 0)
    mode = node.attributes.get("auto_pad", "NOTSET")
    padding, output = [], []
    for i, (length, stride) in enumerate(zip(x.shape[2:], strides, strict=True)):
        extent = (kernel[i] - 1) * dilations[i] + 1
        before, after = (0, 0) if mode == "VALID" else (pads[i], pads[rank + i])
        if mode.startswith("SAME"):
            total = max((length - 1) // stride * stride + extent - length, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            after = total - before
        padding.append((before, after))
        output.append((length + before + after - extent) // stride + 1)
    row = [1] * (2 - rank)
    unpadded = [(0, 0)] * (2 - rank)
    return Window([*row, *kernel], row + strides, row + dilations, unpadded + padding, row + output)


def channels_last(ndim: int) -> Axes:
    return (0, *range(2, ndim), 1)


def to_images(x: Value) -> Result:
    data = x.laid_out(channels_last(x.ndim))
    return data if x.ndim == 4 else ok.reshape(data, (data.shape[0], 1, *data.shape[1:]))


def from_images(images: Result, ndim: int) -> Result:
    """Undo `to_images`, to give data in the order `channels_last(ndim)`."""
    return images if ndim == 4 else ok.reshape(images, (images.shape[0], *images.shape[2:]))
