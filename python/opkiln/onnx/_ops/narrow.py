"""Casts to and from the floats of 8 bits or fewer, and the integers of 4 and 2 bits.

An item of such a type takes a byte, as in ml_dtypes. Kernels only move them, so a cast works on
their bits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opkiln._typing import DTypeLike, HostArray
from opkiln.onnx._builder import Builder, Value
from opkiln.onnx._graph import Node
from opkiln.onnx._weights import dtype_of


class _Format(NamedTuple):
    """The codes are those of positive numbers."""

    bits: int
    mantissa_bits: int
    bias: int
    largest: int
    overflow: int  # What a number beyond the largest becomes without saturating.
    nan: int
    has_minus_zero: bool = True


_FORMATS = {
    "float8_e4m3fn": _Format(8, 3, 7, 0x7E, 0x7F, 0x7F),
    "float8_e4m3fnuz": _Format(8, 3, 8, 0x7F, 0x80, 0x80, has_minus_zero=False),
    "float8_e5m2": _Format(8, 2, 15, 0x7B, 0x7C, 0x7E),
    "float8_e5m2fnuz": _Format(8, 2, 16, 0x7F, 0x80, 0x80, has_minus_zero=False),
    "float4_e2m1fn": _Format(4, 1, 1, 0x7, 0x7, 0x8),  # It has no NaN, which becomes a zero.
}
_POWERS_OF_TWO = "float8_e8m0fnu"
FLOATS = frozenset({*_FORMATS, _POWERS_OF_TWO})
INTEGER_RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}
TYPES = FLOATS | INTEGER_RANGES.keys()
ROUND_MODES = {"up": 0x7FFFFF, "nearest": 0x400000, "down": 0}  # What is added to a mantissa.


def _bit_cast(graph: Builder, x: Value, dtype: DTypeLike) -> Value:
    return graph.op("onnx.bit_cast", [x], np.dtype(dtype), dtype=dtype)


def _apply(graph: Builder, op: str, a: Value, b: Value | int, dtype: DTypeLike = None) -> Value:
    other = b if isinstance(b, Value) else graph.constant(b, a.dtype)
    return graph.arithmetic(op, a, other, dtype)


def _where(graph: Builder, test: Value, chosen: Value | int, other: Value) -> Value:
    first = chosen if isinstance(chosen, Value) else graph.constant(chosen, other.dtype)
    return graph.op("where", [test, first, other], typed=(1, 3))


def widened(graph: Builder, x: Value) -> Value:
    """Return a narrow float as float32, a narrow integer as int8, and anything else as it is."""
    if x.dtype is None or x.dtype.name not in TYPES:
        return x
    if x.constant is not None and x.constant.size <= 1024:  # Scales and zeros stay known.
        return graph.constant(x.constant, np.float32 if x.dtype.name in FLOATS else np.int8)
    if x.dtype.name in INTEGER_RANGES:
        low, high = INTEGER_RANGES[x.dtype.name]
        bits = _apply(graph, "bitwise_and", _bit_cast(graph, x, np.int8), high - low)
        return _apply(graph, "subtract", _apply(graph, "bitwise_xor", bits, -low), -low)
    values: HostArray = np.arange(256, dtype=np.uint8).view(x.dtype).astype(np.float32)
    codes = graph.cast(_bit_cast(graph, x, np.uint8), np.int32)
    return graph.op("onnx.take", [graph.constant(values), codes], 0)


def _float_codes(graph: Builder, x: Value, form: _Format, saturates: bool) -> Value:
    """Round to nearest, ties to even."""
    wide = np.finfo(x.dtype)
    integer = np.dtype(f"i{wide.dtype.itemsize}")
    signed = _bit_cast(graph, x, integer)
    bits = _apply(graph, "bitwise_and", signed, int(np.iinfo(integer).max))
    dropped = int(wide.nmant) - form.mantissa_bits
    odd = _apply(graph, "bitwise_and", _apply(graph, "bitwise_right_shift", bits, dropped), 1)
    rebias = (int(wide.maxexp) - 1 - form.bias) << int(wide.nmant)
    rounded = _apply(graph, "add", _apply(graph, "add", bits, 2 ** (dropped - 1) - 1 - rebias), odd)
    normal = _apply(graph, "bitwise_right_shift", rounded, dropped)

    size = graph.op("abs", [x])
    steps = graph.arithmetic("multiply", size, 2.0 ** (form.bias - 1 + form.mantissa_bits))
    is_subnormal = graph.arithmetic("less", size, 2.0 ** (1 - form.bias), bool)
    code = _where(graph, is_subnormal, graph.cast(graph.op("round", [steps], 0), integer), normal)
    overflows = _apply(graph, "greater", code, form.largest, bool)
    code = _where(graph, overflows, form.largest if saturates else form.overflow, code)
    code = _where(graph, graph.op("isnan", [x], dtype=bool), form.nan, code)

    is_negative = _apply(graph, "less", signed, 0, bool)
    if not form.has_minus_zero:
        is_negative = _apply(graph, "minimum", is_negative, graph.cast(code, bool))
    return _where(graph, is_negative, _apply(graph, "bitwise_or", code, 1 << form.bits - 1), code)


def _power_codes(graph: Builder, x: Value, saturates: bool, mode: str) -> Value:
    """A code is a float32's exponent."""
    bits = _apply(graph, "bitwise_and", _bit_cast(graph, x, np.uint32), 0x7FFFFFFF)
    code = _apply(graph, "bitwise_right_shift", _apply(graph, "add", bits, ROUND_MODES[mode]), 23)
    # The least power is a subnormal float32, with only the top bit of its mantissa.
    least = 0x5FFFFF if mode == "nearest" else 0x400000
    code = _where(graph, _apply(graph, "less_equal", bits, least, bool), 0, code)
    if saturates:
        code = _apply(graph, "minimum", code, 0xFE)
    else:
        code = _where(graph, _apply(graph, "less", bits, 0x400000, bool), 0xFF, code)
    return _where(graph, graph.op("isnan", [x], dtype=bool), 0xFF, code)


def converted(graph: Builder, node: Node, x: Value, dtype: np.dtype[Any]) -> Value:
    """Return `x` as any dtype, by the node's `saturate` and `round_mode`."""
    if x.dtype is not None and x.dtype == dtype:
        return x
    x = widened(graph, x)
    if dtype.name not in TYPES:
        return graph.cast(x, dtype)
    saturates = bool(node.attributes.get("saturate", 1))
    if dtype.name in INTEGER_RANGES:  # It wraps.
        low, high = INTEGER_RANGES[dtype.name]
        is_whole = x.dtype is not None and x.dtype.kind in "iub"
        whole = graph.cast(x if is_whole else graph.cast(x, np.int32), np.uint8)
        code = _apply(graph, "bitwise_and", whole, high - low)
    elif dtype.name == _POWERS_OF_TWO:
        mode = node.attributes.get("round_mode", "up")
        code = _power_codes(graph, graph.cast(x, np.float32), saturates, mode)
    else:
        wide = x if x.dtype is not None and x.dtype == np.float64 else graph.cast(x, np.float32)
        code = _float_codes(graph, wide, _FORMATS[dtype.name], saturates)
    return _bit_cast(graph, graph.cast(code, np.uint8), dtype)


def cast(graph: Builder, node: Node, x: Value) -> Value:
    return converted(graph, node, x, dtype_of(node.attributes["to"], str(node)))


def cast_like(graph: Builder, node: Node, x: Value, like: Value) -> Value:
    if like.dtype is None:
        return graph.cast_like(widened(graph, x), like)
    return converted(graph, node, x, like.dtype)
