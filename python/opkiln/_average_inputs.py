"""Reading and checking the items and weights of an average. `op` opens each error's message."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import reprlib
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Set, Sized
from typing import Any, NamedTuple

import numpy as np

from opkiln import _core
from opkiln._convert import MAX_ITEMS
from opkiln._errors import describe, renamed

_SHOWN_KEYS = 3
_INEXACT = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")


class Item(NamedTuple):
    """An item's arrays by key. A bare array has the one key None."""

    name: str  # As errors call it: "items[3]".
    is_mapping: bool
    arrays: dict[Any, Any]
    entries: dict[Any, tuple[tuple[int, ...], np.dtype[Any], Any]]  # Shape, native dtype, device.

    def name_of(self, key: object) -> str:
        return f"{self.name}[{key!r}]" if self.is_mapping else self.name

    def shaped(self, arrays: dict[Any, Any]) -> Any:
        """`arrays` in this item's form."""
        return arrays if self.is_mapping else arrays[None]


def iterate(op: str, name: str, values: Any) -> Iterator[Any]:
    if isinstance(values, str | bytes | Mapping | Set):
        raise TypeError(f"{op}: {name} is {describe(values)}; pass a sequence or an iterator")
    try:
        iterator: Iterator[Any] = iter(values)
    except TypeError:
        raise TypeError(f"{op}: {name} is {describe(values)}; it must be iterable") from None
    try:
        too_many = isinstance(values, Sized) and len(values) > MAX_ITEMS
    except OverflowError:
        too_many = True
    except (TypeError, ValueError):  # A wrapper, such as a progress bar, may have no length.
        too_many = False
    if too_many:
        raise ValueError(f"{op}: {name} has more than {MAX_ITEMS} items")
    return iterator


class _TorchExport:
    """A PyTorch tensor's memory, without the Python checks of its own `__dlpack__`.

    Those take 3 us (AMD EPYC), and 32 ResNet-18 state dicts hold 3904 tensors.
    `Tensor.numpy` is as quick, but leaves the tensor unable to grow.
    """

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack__(self, max_version: object = None) -> object:
        return sys.modules["torch"].to_dlpack(self._tensor)


def _is_plain_torch_tensor(x: Any) -> bool:
    is_tensor = type(x) is getattr(sys.modules.get("torch"), "Tensor", None)
    return is_tensor and x.is_cpu and not x.is_neg() and not x.is_conj()


def read_array(op: str, name: str, x: Any) -> Any:
    """`x` as a plain NumPy array or an Array, without a copy where it has memory."""
    if isinstance(x, _core.Array):
        return x
    if _is_plain_torch_tensor(x):
        x = _TorchExport(x)
    elif getattr(x, "requires_grad", False) is True:
        x = x.detach()
    try:
        return np.asarray(_core.as_array(x, name))
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        if hasattr(type(x), "__dask_graph__") and not hasattr(type(x), "__array__"):
            raise TypeError(f"{op}: {name} is delayed; compute it first") from None
        raise renamed(op, error) from None


def read_weight(op: str, name: str, weight: Any) -> float:
    number = weight
    if hasattr(weight, "dtype") and not isinstance(weight, _core.Array):
        array = read_array(op, name, weight)
        number = array.item() if array.ndim == 0 and array.dtype.kind not in "mM" else None
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{op}: {name} is {describe(weight)}; it must be a real number on the host")
    try:
        value = float(number)
    except OverflowError:
        value = math.inf
    if not 0 <= value < math.inf:
        raise ValueError(f"{op}: {name} is {describe(weight)}; it must be finite and not negative")
    return value


def miscounted(op: str, count: int, *, extra: bool) -> ValueError:
    """The error for weights that go on after `count` items, or that end before the items do."""
    if extra:
        return ValueError(f"{op}: weights has more numbers than the {count} items")
    return ValueError(f"{op}: weights has {count} numbers, and none for items[{count}]")


def require_weight(op: str, count: int, has_weight: bool) -> None:
    if count == 0:
        raise ValueError(f"{op}: there are no items to average")
    if not has_weight:
        raise ValueError(f"{op}: the weights of the {count} items sum to zero")


def read_weights(op: str, weights: Any, count: int) -> list[float]:
    """The weights of `count` items, which can be averaged."""
    values = [1.0] * count
    if weights is not None:
        # Each is read as it comes: a generator may reuse its buffer.
        given = enumerate(itertools.islice(iterate(op, "weights", weights), count + 1))
        values = [read_weight(op, f"weights[{i}]", weight) for i, weight in given]
        if len(values) != count:
            raise miscounted(op, min(len(values), count), extra=len(values) > count)
    require_weight(op, count, any(values))
    return values


@functools.lru_cache
def _native(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """`dtype` in native byte order, or None if it has no average."""
    return np.dtype(dtype.type) if dtype.kind in "biu" or dtype.name in _INEXACT else None


def named_arrays(source: Any) -> list[tuple[Any, Any]] | None:
    """The keys and values of `source`, or None if it is a bare array."""
    if isinstance(source, Mapping):
        return list(source.items())
    # An open safetensors file, which is not iterable. A delayed object has every attribute.
    if hasattr(type(source), "get_tensor"):
        return [(key, source.get_tensor(key)) for key in source.keys()]  # noqa: SIM118
    return None


def read_item(op: str, name: str, source: Any) -> Item:
    """Fetch each entry of `source`, once."""
    pairs = named_arrays(source)
    item = Item(name, pairs is not None, {}, {})
    arrays, entries = item.arrays, item.entries
    for key, x in [(None, source)] if pairs is None else pairs:
        if type(x) is not np.ndarray:
            x = read_array(op, item.name_of(key), x)
        dtype = _native(x.dtype)
        if dtype is None:
            raise TypeError(
                f"{op}: {item.name_of(key)} has dtype {x.dtype}; it must hold bools, integers, "
                "floats of 16 to 64 bits or complex numbers of up to 128"
            )
        arrays[key], entries[key] = x, (x.shape, dtype, x.device)
    return item


def is_in_memory(source: Any) -> bool:
    """Whether reading `source` is sure to load nothing."""
    values = source.values() if type(source) in (dict, OrderedDict) else [source]
    return all(
        hasattr(kind, "__dlpack__") or issubclass(kind, np.generic | numbers.Number)
        for kind in set(map(type, values))
    )


def _some(keys: list[Any]) -> str:
    shown = ", ".join(
        repr(k) if isinstance(k, str) else reprlib.repr(k) for k in keys[:_SHOWN_KEYS]
    )
    return shown + (f" and {len(keys) - _SHOWN_KEYS} more" if len(keys) > _SHOWN_KEYS else "")


def require_alike(op: str, item: Item, first: Item) -> None:
    if item.is_mapping != first.is_mapping:
        kind, other = ("a mapping", "an array") if item.is_mapping else ("an array", "a mapping")
        raise TypeError(f"{op}: {item.name} is {kind} but {first.name} is {other}")
    if item.entries == first.entries:
        return
    differences = [
        f"{verb} {_some(keys)}"
        for verb, keys in [
            ("lacks", [key for key in first.entries if key not in item.entries]),
            ("adds", [key for key in item.entries if key not in first.entries]),
        ]
        if keys
    ]
    if differences:
        raise ValueError(
            f"{op}: {item.name} has other keys than {first.name}: it {', and '.join(differences)}"
        )
    facts = [(ValueError, "has shape"), (TypeError, "has dtype"), (ValueError, "is on")]
    for key, entry in first.entries.items():
        for (error, verb), got, wanted in zip(facts, item.entries[key], entry, strict=True):
            if got != wanted:
                this, that = item.name_of(key), first.name_of(key)
                raise error(f"{op}: {this} {verb} {got} but {that} {verb} {wanted}")
