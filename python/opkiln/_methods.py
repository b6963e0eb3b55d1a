"""The operators and methods of Array and of stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opkiln import _core, _devices, _elementwise_ops, _reduction_ops
from opkiln._core import Array, StandIn
from opkiln._errors import blaming, describe
from opkiln._typing import Result

_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_UNARY = {"neg": "negative", "abs": "abs", "invert": "bitwise_invert"}
_REDUCTIONS = "sum prod mean max min var std all any argmax argmin cumulative_sum".split()  # noqa: SIM905
_OPERANDS = np.ndarray, np.generic, StandIn, list, tuple, int, float, complex

Method = Callable[..., Any]


def _binary(name: str, is_reflected: bool = False) -> Method:
    op = getattr(_core, name)

    def method(x: Result, other: object) -> Result:
        # With what cannot be an array, Python goes on as for any object.
        if not isinstance(other, _OPERANDS) and not hasattr(type(other), "__dlpack__"):
            return NotImplemented
        return op(other, x, None) if is_reflected else op(x, other, None)

    return method


def _unary(name: str) -> Method:
    op = getattr(_core, name)
    return lambda x: op(x, None)


def _in_place(name: str) -> Method:
    op = getattr(_core, name)

    def method(x: Array, other: object) -> Result:
        try:
            return op(x, other, x)
        except TypeError:  # As in NumPy, a wider result of the same kind is narrowed.
            result = op(x, other, None)
            if not np.can_cast(result.dtype, x.dtype, "same_kind"):
                raise
            return _core.astype(result, x.dtype, x)

    return method


def _position(index: Any, axis: int, length: int) -> int:
    if (
        isinstance(index, bool | np.bool_)
        or getattr(index, "ndim", 0) != 0
        or not hasattr(index, "__index__")
    ):
        raise TypeError(
            f"an index is {describe(index)}; it must be an integer, a slice, None or ..., and "
            "take picks by an array"
        )
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


def _getitem(x: Result, key: Any) -> Result:
    indices = list(key) if isinstance(key, tuple) else [key]
    gaps = [i for i, index in enumerate(indices) if index is ...]
    named = sum(index is not None for index in indices) - len(gaps)
    if len(gaps) > 1:
        raise IndexError("an index can have only one ellipsis")
    if named > x.ndim:
        raise IndexError(f"there are {named} indices for an array of shape {x.shape}")
    gap = gaps[0] if gaps else len(indices)
    indices[gap : gap + 1] = [slice(None)] * (x.ndim - named)

    axes = enumerate(x.shape)
    slices: list[int] = []  # The start, the count and the step of each axis.
    shape = []
    for index in indices:
        if index is None:
            shape.append(1)
            continue
        axis, length = next(axes)
        if isinstance(index, slice):
            taken = range(length)[index]
            slices += taken.start, len(taken), taken.step if len(taken) > 1 else 1
            shape.append(len(taken))
        else:
            slices += _position(index, axis, length), 1, 1
    return _core.reshape(_core.sliced(x, slices), shape)


def _setitem(x: Array, key: Any, value: Any) -> None:
    target = _getitem(x, key)
    with blaming("assignment", {"x": "the value", "out": "the array"}):
        if not isinstance(value, Array):
            value = _devices.asarray(value, x.dtype, device=x.device)
        elif value.dtype != x.dtype:
            value = _core.astype(value, x.dtype, None)
        while value.ndim > target.ndim and len(value) == 1:
            value = value[0]
        _core.broadcast_to(value, target.shape, target)


def _len(x: Result) -> int:
    if x.ndim == 0:
        raise TypeError("an array of shape () has no length")
    return int(x.shape[0])


def _iter(x: Result) -> Iterator[Result]:
    whole = x[...]  # A stand-in whose trace has ended is refused now, and not at the first item.
    return (whole[i] for i in range(len(x)))


def _reshape(x: Result, *shape: Any) -> Result:
    """Return `reshape(x, shape)`. The sizes may be separate arguments."""
    return _core.reshape(x, shape[0] if len(shape) == 1 else shape)


def _transposed(x: Result) -> Result:
    """A view with the axes reversed."""
    return _core.permuted(x, range(x.ndim)[::-1])


def _matrices_transposed(x: Result) -> Result:
    """A view with the last two axes swapped."""
    if x.ndim < 2:
        raise ValueError(f"mT: x has shape {x.shape}; it must have two axes or more")
    return _core.permuted(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _item(x: Array) -> Any:
    """Return the only item as a Python number. It waits for the device."""
    if x.size != 1:
        raise ValueError(f"an array of shape {x.shape} is not one value; use any, all or to_numpy")
    return _devices.to_numpy(x).item()


def _index(x: Array) -> int:
    if x.ndim != 0 or x.dtype.kind not in "iu":
        raise TypeError(f"an array of shape {x.shape} and dtype {x.dtype} is not one integer")
    return int(_item(x))


def _format(x: Array, spec: str) -> str:
    return format(_devices.to_numpy(x), spec) if spec else str(x)


def _unpickled(values: Any, device: str) -> Result:
    return _devices.asarray(values, device=device)


def define() -> None:
    shared: dict[str, Any] = {
        **{f"__{name}__": _binary(op) for name, op in (_COMPARISONS | _BINARY).items()},
        **{f"__r{name}__": _binary(op, is_reflected=True) for name, op in _BINARY.items()},
        **{f"__{name}__": _unary(op) for name, op in _UNARY.items()},
        **{name: getattr(_reduction_ops, name) for name in _REDUCTIONS},
        "__pos__": lambda x: _core.astype(x, x.dtype, None),
        "__divmod__": lambda x, other: (x // other, x % other),
        "__rdivmod__": lambda x, other: (other // x, other % x),
        "__hash__": object.__hash__,
        "__getitem__": _getitem,
        "__len__": _len,
        "__iter__": _iter,
        "astype": _elementwise_ops.astype,
        "cumsum": _reduction_ops.cumulative_sum,
        "reshape": _reshape,
        "T": property(_transposed),
        "mT": property(_matrices_transposed),
    }
    with_values: dict[str, Any] = {
        **{f"__i{name}__": _in_place(op) for name, op in _BINARY.items()},
        "__setitem__": _setitem,
        "item": _item,
        "__bool__": lambda x: bool(_item(x)),
        "__int__": lambda x: int(_item(x)),
        "__float__": lambda x: float(_item(x)),
        "__index__": _index,
        "__format__": _format,
        "__contains__": lambda x, value: bool(_core.equal(x, value, None).any()),
        "__reduce__": lambda x: (_unpickled, (_devices.to_numpy(x), x.device.id)),
    }
    for kind, members in ((StandIn, shared), (Array, shared | with_values)):
        for name, member in members.items():
            setattr(kind, name, member)
