"""Reading the arrays of raw ops: which dtype Python's values get, and TensorFlow's strings.

A `tf.string` is any run of bytes. NumPy's `S` would drop the zeros at its end, so such strings are
held as `Tensor.numpy` gives them: in an array of `bytes` objects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._convert import MAX_ITEMS, foreign_dtype_name
from opkiln._errors import describe
from opkiln._typing import ArrayLike, HostArray, Result

# Given an argument, the array that NumPy reads it as, and its name, it returns the array to use.
Defaults: TypeAlias = Callable[[Any, Result, str], Result]

_NUMBERS = (bool, int, float, complex)
_TEXT = (str, bytes)
_INT32 = np.iinfo(np.int32)


def _leaves(value: object) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_plain(value: object) -> bool:
    """Whether `value` is Python numbers or text, which have no dtype of their own."""
    return all(type(leaf) in _NUMBERS or type(leaf) in _TEXT for leaf in _leaves(value))


def numpy_defaults(_value: Any, array: Result, _name: str) -> Result:
    return array


def tensorflow_defaults(value: Any, array: Result, name: str) -> Result:
    """Give Python's integers int32 if they fit, and its floats float32."""
    if not isinstance(value, list | tuple | range) and type(value) not in _NUMBERS:
        return array
    leaves = [0] if isinstance(value, range) else list(_leaves(value))
    numbers = {type(leaf) for leaf in leaves}.intersection(_NUMBERS)
    if numbers and array.dtype.kind in "SU":
        raise TypeError(f"{name} is {describe(value)}; it must not mix numbers and strings")
    if typed := [leaf for leaf in leaves if type(leaf) not in _NUMBERS]:
        if not numbers:
            return array
        # As in [tf.constant(1.0), 2], the numbers take the dtype of what is beside them.
        dtypes = {_core.as_array(leaf, name).dtype for leaf in typed}
        return np.array(value, np.result_type(*dtypes, *(kind() for kind in numbers)))
    if int in numbers and numbers <= {bool, int}:
        if array.size and array.dtype != np.int64:
            raise OverflowError(f"{name} is {describe(value)}, which int64 cannot hold")
        fits = _INT32.min <= array.min(initial=0) and array.max(initial=0) <= _INT32.max
        return array.astype(np.int32) if fits else array
    if array.dtype != np.float64:
        return array
    try:
        with np.errstate(all="ignore", over="raise"):
            return array.astype(np.float32)
    except FloatingPointError:
        raise OverflowError(f"{name} is {describe(value)}, which float32 cannot hold") from None


def _is_string_tensor(value: object) -> bool:
    return foreign_dtype_name(getattr(value, "dtype", None)) == "string"


def as_strings(value: Any, name: str) -> HostArray:
    """`value` as a new array of `bytes` objects. Text is encoded as UTF-8."""
    items = np.asarray(value.numpy() if _is_string_tensor(value) else value, object)
    strings = np.empty(items.size, object)
    for i, item in enumerate(items.ravel()):
        if not isinstance(item, _TEXT):
            raise TypeError(f"{name} holds {describe(item)}; it must hold only strings")
        try:
            strings[i] = item.encode() if isinstance(item, str) else bytes(item)
        except UnicodeEncodeError:
            raise ValueError(f"{name} holds {describe(item)}, which UTF-8 cannot encode") from None
    return strings.reshape(items.shape)


def holds_objects(value: object) -> bool:
    """Whether `value` is a `tf.string` tensor, or an array that may have come from one."""
    if type(value) is np.ndarray:
        return bool(value.dtype == object)
    return _is_string_tensor(value)


def _as_array(value: Any, name: str) -> Result:
    if holds_objects(value):
        return as_strings(value, name)
    return value if type(value) is np.ndarray else _core.as_array(value, name)


def read(value: ArrayLike, name: str, defaults: Defaults) -> Result:
    return defaults(value, _as_array(value, name), name)


def _takes(dtype: np.dtype[Any], plain: HostArray) -> bool:
    """Whether Python values, which NumPy read as `plain`, can have `dtype`."""
    kind = "f" if dtype.name == "bfloat16" else dtype.kind
    kinds = {"b": "iufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}
    return plain.size == 0 or kind in kinds.get(plain.dtype.kind, "")


def read_all(
    values: Sequence[ArrayLike], name: str, least: int, defaults: Defaults
) -> list[Result]:
    """Read `least` or more arrays of one dtype. Only the lengths of strings may differ."""
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} is {describe(values)}; it must be a list of arrays")
    if len(values) > MAX_ITEMS:
        raise ValueError(f"{name} has {len(values)} items; the limit is {MAX_ITEMS}")
    values = tuple(values)  # Another thread may change a list.
    if len(values) < least:
        raise ValueError(f"{name} has {len(values)} arrays; it needs at least {least}")
    arrays = [
        x if type(x) is np.ndarray and not x.dtype.hasobject else _as_array(x, f"{name}[{i}]")
        for i, x in enumerate(values)
    ]
    first = next((i for i, x in enumerate(values) if not _is_plain(x)), 0)
    arrays[first] = defaults(values[first], arrays[first], f"{name}[{first}]")
    dtype = arrays[first].dtype.newbyteorder("=")
    for i, x in enumerate(arrays):
        if x.dtype == dtype or x.dtype.newbyteorder("=") == dtype:
            continue
        if x.dtype.kind in "OSU" and dtype.kind in "OSU":
            continue
        if not _is_plain(values[i]):
            arrays[i] = defaults(values[i], x, f"{name}[{i}]")
        elif _takes(dtype, x):
            arrays[i] = np.array(values[i], dtype)
        if arrays[i].dtype != dtype:
            raise TypeError(f"{name}[{i}] has dtype {x.dtype} but {name}[{first}] has {dtype}")
    if dtype.kind in "OSU" and len({x.dtype.kind for x in arrays}) > 1:
        # Python's own strings are read again, as NumPy has dropped the zeros at their ends.
        sources = [v if _is_plain(v) else x for v, x in zip(values, arrays, strict=True)]
        return [as_strings(source, f"{name}[{i}]") for i, source in enumerate(sources)]
    return arrays
