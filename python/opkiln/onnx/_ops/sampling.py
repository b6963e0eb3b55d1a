"""Ops that read an image at places that the data gives."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

import opkiln as ok
from opkiln.onnx._builder import Builder, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.volumes import axes_of
from opkiln.onnx._tracing import Tensor, require, traced

Taps = list[tuple[Tensor, Tensor]]  # Along one axis: whole numbers, and their weights.
_MOST_SAMPLES = 1024  # Along one axis of a bin.


def _taps(at: Tensor, mode: str) -> Taps:
    if mode == "nearest":
        return [(ok.round(at), 1)]
    low = ok.floor(at)
    t = at - low
    if mode.endswith("linear"):
        return [(low, 1 - t), (low + 1, t)]
    a = -0.75
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * a for d in (1 + t, 2 - t)]
    return [(low + i, weight) for i, weight in enumerate([far[0], *near, far[1]], -1)]


def _inside(taps: Taps, length: int, padding: str, aligns_corners: bool = False) -> Taps:
    """Return the taps with indices into the axis. With zeros, it has one more cell, of zero."""
    result = []
    for cell, weight in taps:
        if padding == "reflection":
            period = max(2 * (length - aligns_corners), 1)
            turned = ok.minimum(cell % period, period - (not aligns_corners) - cell % period)
            result.append((turned, weight))
        elif padding == "zeros":
            # A weight of 0 alone would not hide a NaN, and an infinite place has a weight of NaN.
            is_outside = (cell < 0) | (cell >= length)
            kept = weight if isinstance(weight, int) else ok.where(is_outside, 0, weight)
            result.append((ok.where((cell >= 0) & (cell < length), cell, np.inf), kept))
        else:
            result.append((cell, weight))
    last = length if padding == "zeros" else length - 1
    return [(ok.clip(cell.astype(np.int64), 0, last), weight) for cell, weight in result]


def _pixels(x: Tensor) -> Tensor:
    """Return a row of channels for each pixel of each image."""
    return ok.transpose(x, [0, *range(2, x.ndim), 1]).reshape(-1, x.shape[1])


def _sampled(x: Tensor, taps: Sequence[Taps], padding: str) -> Tensor:
    """The taps have a shape (images, ...). The result has the channels after that."""
    if padding == "zeros":
        x = ok.pad(x, [(0, 0), (0, 0), *[(0, 1)] * len(taps)])
    pixels, terms = _pixels(x), []
    for corner in itertools.product(*taps):
        index = np.arange(len(x)).reshape(-1, *[1] * (corner[0][0].ndim - 1))
        for (cell, _), length in zip(corner, x.shape[2:], strict=True):
            index = cell + index * length
        weight = math.prod(weight for _, weight in corner)
        terms.append(
            ok.take(pixels, index, 0) * (1 if isinstance(weight, int) else weight[..., None])
        )
    return functools.reduce(ok.add, terms)


def _channels_second(y: Tensor) -> Tensor:
    return ok.transpose(y, [0, -1, *range(1, y.ndim - 1)])


@traced()
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    fits = x.ndim == grid.ndim == grid.shape[-1] + 2 and len(x) == len(grid)
    require(fits, "the grid must have the input's batch, and a coordinate for each spatial axis")
    mode, padding = (
        node.attributes.get("mode", "linear"),
        node.attributes.get("padding_mode", "zeros"),
    )
    aligns_corners = bool(node.attributes.get("align_corners"))
    wide = np.float64 if np.float64 in (x.dtype, grid.dtype) else np.float32
    taps = []
    for i, length in enumerate(x.shape[2:]):
        unit = grid[..., -1 - i].astype(wide) + 1
        at = unit / 2 * (length - 1) if aligns_corners else (unit * length - 1) / 2
        taps.append(_inside(_taps(at, mode), length, padding, aligns_corners))
    return _channels_second(_sampled(x.astype(wide), taps, padding)).astype(x.dtype)


@traced(settings={1}, is_wide=True)
def affine_grid(node: Node, theta: Tensor, size: Tensor) -> Tensor:
    lengths = size.tolist()[2:]
    if node.attributes.get("align_corners"):
        lines = [np.linspace(-1, 1, n) for n in lengths]
    else:
        lines = [(2 * np.arange(n) + 1) / n - 1 for n in lengths]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(lengths)], -1)
    moved = ok.matmul(points.reshape(-1, len(lengths) + 1).astype(theta.dtype), theta.mT)
    return moved.reshape(len(theta), *lengths, len(lengths))


@traced(is_wide=True)
def deform_conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
) -> Tensor:
    groups, parts = (node.attributes.get(name, 1) for name in ("group", "offset_group"))
    kernel, axes = weights.shape[2:], axes_of(node, x.shape[2:], weights.shape[2:])
    outputs, images, rank = [axis.outputs for axis in axes], len(x) * parts, len(axes)
    offsets = offsets.reshape(images, *kernel, rank, *outputs)
    taps = []
    for i, axis in enumerate(axes):
        shape = np.ones((2, rank), int)
        shape[:, i] = axis.size, axis.outputs
        cells = axis.cells().reshape(shape.ravel()).astype(x.dtype)
        at = offsets[(slice(None),) * (1 + rank) + (i,)] + cells
        taps.append(_inside(_taps(at, "linear"), axis.length, "zeros"))
    values = _sampled(x.reshape(images, -1, *x.shape[2:]), taps, "zeros")
    if mask is not None:
        values = values * mask.reshape(images, *kernel, *outputs, 1)
    columns = _channels_second(values).reshape(len(x), groups, -1, math.prod(outputs))
    y = (weights.reshape(groups, len(weights) // groups, -1) @ columns).reshape(
        len(x), -1, *outputs
    )
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _bins(node: Node, rois: Tensor) -> list[tuple[Tensor, Tensor, int]]:
    """Return, down and then across, where each region starts, its bins' size and their number."""
    require(rois.ndim == 2 and rois.shape[1] == 4, "rois must have four columns")
    default = "output_half_pixel" if node.opset < 16 else "half_pixel"
    is_centred = node.attributes.get("coordinate_transformation_mode", default) == "half_pixel"
    corners = rois * node.attributes.get("spatial_scale", 1) - 0.5 * is_centred
    bins = []
    for column, name in ((1, "output_height"), (0, "output_width")):
        size, count = corners[:, column + 2] - corners[:, column], node.attributes.get(name, 1)
        bins.append(
            (corners[:, column], (size if is_centred else ok.maximum(size, 1)) / count, count)
        )
    return bins


@traced(is_wide=True, dtypes=lambda node: {0: np.int64})
def _most_samples(node: Node, rois: Tensor) -> Tensor:
    sizes = ok.stack([size for _, size, _ in _bins(node, rois)])
    return ok.pad(ok.ceil(sizes).astype(np.int64), [(0, 0), (0, 1)], constant_values=1).max(1)


@traced(settings={3}, is_wide=True)
def _roi_align(node: Node, x: Tensor, rois: Tensor, images: Tensor, samples: Tensor) -> Tensor:
    require(
        samples.max() <= _MOST_SAMPLES, f"a bin has {samples} samples; the limit is {_MOST_SAMPLES}"
    )
    ratio, is_max = node.attributes.get("sampling_ratio", 0), node.attributes.get("mode") == "max"
    sides = []  # Each is [regions, bins, taps]: the cells, their weights, and whether they count.
    total = 1
    for (start, size, bins), most, length in zip(
        _bins(node, rois), samples, x.shape[2:], strict=True
    ):
        start, size = start[:, None, None], size[:, None, None]
        count = ratio if ratio > 0 else ok.ceil(size)
        steps, firsts = np.arange(most, dtype=x.dtype), np.arange(bins, dtype=x.dtype)[:, None]
        at = start + size * firsts + size * (steps + 0.5) / count
        is_used = ok.broadcast_to(ok.less(steps, size * 0 + count), at.shape)
        is_inside = is_used & (at >= -1) & (at <= length)
        taps = _inside(_taps(ok.clip(at, 0, length - 1), "linear"), length, "border")
        columns = [(cell, ok.where(is_inside, weight, 0), is_used) for cell, weight in taps]
        sides.append([ok.concat(pair, -1) for pair in zip(*columns, strict=True)])
        total = total * count

    (rows, row_weights, row_flags), across = sides
    columns, column_weights, column_flags = (v[:, None] for v in across)
    height, width = x.shape[2:]
    pixels, parts = _pixels(x), []
    first_rows = ok.take(np.arange(len(x)) * height, images)[:, None, None, None]
    for i in range(rows.shape[-1]):
        row, weight, flag = (v[:, :, i, None, None] for v in (rows, row_weights, row_flags))
        terms = ok.take(pixels, (first_rows + row) * width + columns, 0)
        terms = terms * (weight * column_weights)[..., None]
        counted = ok.where((flag & column_flags)[..., None], terms, -math.inf)
        parts.append(counted.max(3) if is_max else terms.sum(3))
    if is_max:
        most = functools.reduce(ok.maximum, parts)
        return _channels_second(ok.where(most == -math.inf, 0, most))
    divisor = total if ratio > 0 else ok.maximum(total, 1)[..., None]
    return _channels_second(functools.reduce(ok.add, parts) / divisor)


def roi_align(graph: Builder, node: Node, x: Value, rois: Value, images: Value) -> list[Value]:
    """Without a sampling ratio, the largest region decides the shape of the samples."""
    ratio = node.attributes.get("sampling_ratio", 0)
    samples = graph.constant([ratio, ratio]) if ratio > 0 else _most_samples(graph, node, rois)[0]
    return _roi_align(graph, node, x, rois, images, samples)


@traced(is_wide=True)
def max_roi_pool(node: Node, x: Tensor, rois: Tensor) -> Tensor:
    scaled = rois[:, 1:] * node.attributes.get("spatial_scale", 1)
    corners = ok.trunc(scaled + ok.sign(scaled) / 2)[:, :, None, None]
    y = ok.take(x, rois[:, 0].astype(np.int64), 0)
    for column, bins in zip((0, 1), node.attributes["pooled_shape"][::-1], strict=True):
        start = corners[:, column]
        size = ok.maximum(corners[:, column + 2] - start + 1, 1) / bins
        firsts, cells = (
            np.arange(bins, dtype=x.dtype)[:, None],
            np.arange(y.shape[-1], dtype=x.dtype),
        )
        holds = (ok.floor(size * firsts) + start <= cells) & (
            ok.ceil(size * (firsts + 1)) + start > cells
        )
        y = ok.where(holds[:, None, None], y[:, :, :, None], -math.inf).max(-1).mT
    return ok.where(y == -math.inf, 0, y)
