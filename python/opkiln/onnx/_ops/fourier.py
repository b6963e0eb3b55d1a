"""Fourier transforms, and the windows and filters that go with them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import opkiln as ok
from opkiln._typing import HostArray
from opkiln.onnx._builder import Builder, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.reductions import axis_of
from opkiln.onnx._ops.sequences import only_item
from opkiln.onnx._stages import NO_VALUE
from opkiln.onnx._tracing import Tensor, Translation, require, traced
from opkiln.onnx._weights import dtype_of

_MOST_DIRECT = 128  # A transform of up to this length is one matrix product.


class _Complex(NamedTuple):
    real: Tensor
    imag: Tensor

    def each(self, function: Any) -> _Complex:
        return _Complex(function(self.real), function(self.imag))

    def by(self, op: Any, factors: HostArray) -> _Complex:
        """`op` multiplies, elementwise or as matrices."""
        real, imag = (part.astype(self.real.dtype) for part in (factors.real, factors.imag))
        return _Complex(
            op(self.real, real) - op(self.imag, imag), op(self.real, imag) + op(self.imag, real)
        )


def _roots(exponents: HostArray, n: int) -> HostArray:
    return np.asarray(np.exp(-2j * np.pi * (exponents % n) / n))


def _resized(x: Tensor, n: int) -> Tensor:
    more = n - x.shape[-1]
    return ok.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, more)]) if more > 0 else x[..., :n]


def _transformed(z: _Complex) -> _Complex:
    """Return the forward transform along the last axis."""
    *batch, n = z.real.shape
    k = np.arange(n)
    if n <= _MOST_DIRECT:
        return z.by(ok.matmul, _roots(np.outer(k, k), n))
    factors = [f for f in range(2, _MOST_DIRECT + 1) if n % f == 0]
    if not factors:  # Bluestein's way: a convolution, by transforms of a power of two.
        size, chirp = 1 << (2 * n - 2).bit_length(), _roots(k * k, 2 * n)
        spectrum = np.fft.fft(np.r_[chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]].conj()) / size
        y = _transformed(z.by(ok.multiply, chirp).each(lambda x: _resized(x, size)))
        back = _Complex(*_transformed(_Complex(*y.by(ok.multiply, spectrum)[::-1]))[::-1])
        return back.each(lambda x: x[..., :n]).by(ok.multiply, chirp)
    # Cooley and Tukey's way: the columns of a matrix, and then its rows.
    rows = min(factors, key=lambda f: abs(f - math.sqrt(n)))
    columns = _transformed(z.each(lambda x: x.reshape(*batch, rows, n // rows).mT))
    turned = columns.by(ok.multiply, _roots(np.outer(k[: n // rows], k[:rows]), n))
    return _transformed(turned.each(lambda x: x.mT)).each(lambda x: x.mT.reshape(*batch, n))


def _parts(x: Tensor) -> _Complex:
    require(x.shape[-1] in (1, 2), "the last axis must hold one real number or a complex one")
    return _Complex(x[..., 0], x[..., 1] if x.shape[-1] == 2 else x[..., 0] * 0)


@traced(settings={1, 2}, is_wide=True)
def dft(node: Node, x: Tensor, length: Tensor = None, given_axis: Tensor = None) -> Tensor:
    default = node.attributes.get("axis", 1 if node.opset < 20 else -2)
    axis = axis_of(x, default if given_axis is None else only_item(given_axis, "axis"))
    require(axis < x.ndim - 1, "the last axis holds the parts of a number")
    order = [*np.delete(range(x.ndim - 1), axis).tolist(), axis, x.ndim - 1]
    z = _parts(ok.transpose(x, order))
    is_inverse, is_half = node.attributes.get("inverse"), node.attributes.get("onesided")
    n = 2 * (x.shape[axis] - 1) if is_inverse and is_half else x.shape[axis]
    n = n if length is None else only_item(length, "dft_length")
    require(n > 0, f"the transform has a length of {n}")
    if is_inverse and is_half:  # The other half is the mirror image, with the same real part.
        counts = np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2).astype(x.dtype)
        z = z.each(lambda v: _resized(v, len(counts)) * counts)
    z = z.each(lambda v: _resized(v, n))
    if is_inverse:  # Swapping the parts before and after turns the transform round.
        parts = [v / n for v in _transformed(_Complex(*z[::-1]))[::-1]][: 1 if is_half else 2]
    else:
        parts = [v[..., : n // 2 + 1 if is_half else n] for v in _transformed(z)]
    return ok.transpose(ok.stack(parts, -1), np.argsort(order).tolist())


@traced(settings={1, 3}, is_wide=True)
def stft(
    node: Node, signal: Tensor, step: Tensor, window: Tensor = None, length: Tensor = None
) -> Tensor:
    n = signal.shape[1] if window is None else len(window)
    n, hop = (
        n if length is None else only_item(length, "frame_length"),
        only_item(step, "frame_step"),
    )
    require(0 < n <= signal.shape[1] and hop > 0, f"frames of {n} in steps of {hop} do not fit")
    cells = np.arange(0, signal.shape[1] - n + 1, hop)[:, None] + np.arange(n)
    frames = ok.take(signal[..., None] if signal.ndim == 2 else signal, cells, 1)
    z = _transformed(_parts(frames if window is None else frames * window[:, None]))
    bins = n // 2 + 1 if node.attributes.get("onesided", 1) else n
    return ok.stack([v[..., :bins] for v in z], -1)


def _table(compute: Any) -> Translation:
    """Make an op of a function from a node and some numbers to an array."""

    def translate(graph: Builder, node: Node, *operands: Value) -> list[Value]:
        dtype = dtype_of(node.attributes.get("output_datatype", 1), str(node))

        def run(inputs: list[Any]) -> list[Any]:
            return [compute(node, *(only_item(x, "an input") for x in inputs)).astype(dtype)]

        return graph.host_function(run, operands, [Value(NO_VALUE, dtype)])

    return translate


def window(*coefficients: float) -> Translation:
    """A sum of cosines."""

    def compute(node: Node, size: int) -> HostArray:
        angles = 2 * np.pi * np.arange(size) / (size - 1 + node.attributes.get("periodic", 1))
        return np.asarray(np.cos(np.outer(angles, range(len(coefficients)))) @ coefficients)

    return _table(compute)


@_table
def mel_weight_matrix(
    node: Node, bins: int, length: int, rate: int, low: float, high: float
) -> HostArray:
    """Each column is a triangle, whose corners are whole frequency bins."""
    first, last = 2595 * np.log10(1 + np.array([low, high]) / 700)
    mels = first + np.arange(bins + 2) * (last - first) / (bins + 2)
    corners = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    left, top, right = corners[:-2], corners[1:-1], corners[2:]
    k = np.arange(length // 2 + 1)[:, None]
    slopes = np.where(k < top, (k - left) / (top - left), (right - k) / (right - top))
    return np.where(k == top, 1, np.where((k > left) & (k < right), slopes, 0))
