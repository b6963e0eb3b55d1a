"""Products with weights of a few bits, in blocks that each have a scale and a zero point."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from opkiln._typing import HostArray
from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._ops import narrow
from opkiln.onnx._stored import Constant, Stored
from opkiln.onnx._tracing import require


def _unpacked(packed: Constant, bits: int) -> HostArray:
    """The first item of a byte is its lowest."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    items: HostArray = np.asarray(packed)[..., None] >> shifts & np.uint8(2**bits - 1)
    return items.reshape(*packed.shape[:-1], -1)


def unpacked_table(
    graph: Builder, bits: int, x: Value, scale: Value, zero: Operand
) -> tuple[Value, Value]:
    """Return the codes and the zeros, which are packed along their last axes, an item to a byte."""
    if x.constant is None or scale.constant is None or (zero and zero.constant is None):
        raise ValueError("the data, scales and zero points must be initializers")
    zeros = np.array(2 ** (bits - 1), np.uint8)
    if zero is not None and zero.constant is not None:
        require(zero.dtype == np.uint8, f"the zero points have dtype {zero.dtype}, not uint8")
        zeros = _unpacked(zero.constant, bits)[..., : (1, *scale.constant.shape)[-1]]
    return graph.constant(_unpacked(x.constant, bits)), graph.constant(zeros)


def _nibbles(codes: HostArray) -> HostArray:
    packed: HostArray = codes[:, ::2] | codes[:, 1::2] << 4
    return packed


def _product(graph: Builder, a: Value, k: int, bits: int, block: int, arrays: list[Any]) -> Value:
    """The arrays are the packed codes, the scales and the zeros, with a row for each column."""
    codes, *floats = arrays
    if (floats[1] == 2 ** (bits - 1)).all():
        floats.pop()
    if isinstance(codes, Stored):
        words = graph.constant(codes.as_rows(codes.shape[0], np.uint32))
    else:
        words = graph.constant(np.require(codes, requirements="C").view(np.uint32))
    parameters = (graph.constant(x, np.float32) for x in floats)
    return graph.op("onnx.block_matmul", [a, words, *parameters], k, bits, block)


def mat_mul_n_bits(graph: Builder, node: Node, a: Value, *inputs: Operand) -> Value:
    b, scales, zeros, groups, bias = (*inputs, None, None, None)[:5]
    k, n, block = (node.attributes.get(name, 0) for name in ("K", "N", "block_size"))
    bits = node.attributes.get("bits", 4)
    require(min(k, n) > 0, f"K is {k} and N is {n}; both must be positive")
    rule = f"block_size is {block}; it must be a power of 2, and at least 16"
    require(block >= 16 and block & block - 1 == 0, rule)
    blocks = -(-k // block)

    def rows(name: str, x: Operand, width: int, count: int = n) -> Any:
        if x is None or x.constant is None:
            raise ValueError(f"{name} must be an initializer")
        rule = f"{name} has shape {x.constant.shape}, but K={k}, N={n} and block_size={block} need"
        require(x.constant.size == count * width, f"{rule} {count} by {width} items")
        if name == "B" and isinstance(x.constant, Stored):
            return x.constant.as_rows(count, x.dtype)
        return np.asarray(x.constant).reshape(count, width)

    codes = rows("B", b, blocks * block * bits // 8)
    require(codes.dtype == np.uint8, f"B has dtype {codes.dtype}; it must be uint8")
    factors = rows("scales", scales, blocks)
    offsets = np.full((1, 1), 2 ** (bits - 1))
    if zeros is not None and zeros.dtype == np.uint8:
        offsets = _unpacked(rows("zero_points", zeros, -(-blocks * bits // 8)), bits)[:, :blocks]
    elif zeros is not None:
        offsets = rows("zero_points", zeros, blocks)
    offsets = np.broadcast_to(offsets, (n, blocks))

    x = graph.widened(a)
    order = np.arange(k) // block if groups is None else rows("g_idx", groups, k, 1)[0]
    if (order != np.arange(k) // block).any():  # The terms of a block are not adjacent.
        require(order.min() >= 0 and order.max() < blocks, f"g_idx must be within [0, {blocks})")
        weights = _unpacked(codes, bits)[:, :k] - offsets[:, order].astype(np.float32)
        y = graph.op("matmul", [x, graph.constant((weights * factors[:, order]).T, np.float32)])
    else:
        codes = _nibbles(_unpacked(codes, bits)) if bits == 2 else codes
        y = _product(graph, x, k, max(bits, 4), block, [codes, factors, offsets])
    if bias is not None:
        y = graph.op("add", [y, graph.widened(bias)], typed=(0, 2), keeps_shape=True)
    return graph.cast_like(y, a)


def _dequantized_product(graph: Builder, block: int, arrays: list[HostArray], a: Value) -> Value:
    """The arrays are a matrix of narrow integers, and the scales and zeros of its blocks."""
    matrix, scales, zeros = arrays
    (k, n), low = matrix.shape, narrow.INTEGER_RANGES[matrix.dtype.name][0]
    shift = 8 if low else 0
    codes = np.zeros((n, -(-k // block) * block), np.uint8)
    codes[:, :k] = matrix.T.astype(np.int8) + shift
    shape = codes.shape[1] // block, n
    floats = [np.broadcast_to(x.astype(np.float32), shape).T for x in (scales, zeros)]
    y = _product(
        graph, graph.widened(a), k, 4, block, [_nibbles(codes), floats[0], floats[1] + shift]
    )
    return graph.cast_like(y, a)


def remember(graph: Builder, node: Node, y: Value, x: Value, scale: Value, zero: Operand) -> None:
    """If `y` is a matrix of 4 bits or fewer, let a MatMul read it as that."""
    matrix, scales = x.constant, scale.constant
    zeros = np.zeros(()) if zero is None else zero.constant
    if matrix is None or scales is None or zeros is None:
        return
    if matrix.dtype.name not in narrow.INTEGER_RANGES or matrix.ndim != 2 or matrix.size == 0:
        return
    matrix, scales, zeros = map(np.asarray, (matrix, scales, zeros))
    block, by_rows = node.attributes.get("block_size", 0), node.attributes.get("axis", 1) % 2 == 0
    if block == 0 and (not by_rows or scales.size == zeros.size == 1):
        block, scales, zeros = 256, scales.ravel(), zeros.ravel()
    elif not by_rows or block == 0 or block % 8 or block > len(matrix):
        return
    product = functools.partial(_dequantized_product, graph, block, [matrix, scales, zeros])
    graph.products_with[y.id] = product
