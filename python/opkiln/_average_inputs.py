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
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opkiln import _core
from opkiln._convert import MAX_ITEMS, extended_dtype
from opkiln._errors import blaming, describe, renamed
from opkiln._typing import AnyDType

_SHOWN_KEYS = 3
_INEXACT = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
_AVERAGED = "bools, integers, floats of 16 to 64 bits or complex numbers of up to 128"
_MAX_DEPTH = 64
_DICTS = (dict, OrderedDict)


# The keys that lead to an entry, from the outermost mapping in. A bare array's is ().
Path: TypeAlias = tuple[Any, ...]


def name_at(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


class Item(NamedTuple):
    """An item's arrays by path."""

    name: str  # As errors call it: "items[3]".
    paths: dict[Path, None]  # In order. Those without an entry lead to empty mappings.
    arrays: dict[Path, Any]
    entries: dict[Path, tuple[tuple[int, ...], np.dtype[Any], Any]]  # Shape, mean's dtype, device.

    def name_of(self, path: Path) -> str:
        return name_at(self.name, path)

    def mappings(self) -> set[Path]:
        """The paths at which there is a mapping."""
        outer = {path[:length] for path in self.paths for length in range(len(path))}
        return outer | (self.paths.keys() - self.entries.keys())

    def shaped(self, arrays: dict[Path, Any]) -> Any:
        """`arrays` in this item's form."""
        return nested({path: arrays.get(path, {}) for path in self.paths})


def nested(values: dict[Path, Any]) -> Any:
    """The opposite of `flattened`."""
    if () in values:
        return values[()]
    root: dict[Any, Any] = {}
    for (*outer, key), value in values.items():
        mapping = root
        for step in outer:
            mapping = mapping.setdefault(step, {})
        mapping[key] = value
    return root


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


def read_dtype(op: str, dtype: AnyDType) -> np.dtype[Any] | None:
    if dtype is None:
        return None
    with blaming(f"{op}: dtype"):
        given = extended_dtype(dtype)
    if (native := _native(given)) is None:
        raise TypeError(f"{op}: dtype is {given}; it must be for {_AVERAGED}")
    return native


def sum_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which `add_n` accumulates."""
    return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def _named_values(source: Any) -> list[tuple[Any, Any]] | None:
    """The keys and values of `source`, or None if it is a bare array."""
    if isinstance(source, Mapping):
        return list(source.items())
    # An open safetensors file, which is not iterable. A delayed object has every attribute.
    if hasattr(type(source), "get_tensor"):
        return [(key, source.get_tensor(key)) for key in source.keys()]  # noqa: SIM118
    return None


def flattened(op: str, name: str, source: Any, path: Path = ()) -> dict[Path, Any]:
    """Fetch each array of `source`, once. An empty mapping is kept, as an empty `dict`."""
    pairs = _named_values(source)
    if not pairs:
        return {path: source if pairs is None else {}}
    if len(path) == _MAX_DEPTH:
        raise ValueError(f"{op}: {name} has mappings more than {_MAX_DEPTH} deep, or holds itself")
    values = {}
    for key, x in pairs:
        if type(x) is np.ndarray:
            values[(*path, key)] = x
        else:
            values.update(flattened(op, name, x, (*path, key)))
    return values


def read_item(op: str, name: str, source: Any, dtype: np.dtype[Any] | None = None) -> Item:
    """Read an item whose mean is to have `dtype`, or else each entry's own."""
    values = flattened(op, name, source)
    item = Item(name, dict.fromkeys(values), {}, {})
    arrays, entries = item.arrays, item.entries
    for path, x in values.items():
        if type(x) is dict:
            continue
        if type(x) is not np.ndarray:
            x = read_array(op, item.name_of(path), x)
        own = _native(x.dtype)
        if own is None:
            raise TypeError(
                f"{op}: {item.name_of(path)} has dtype {x.dtype}; it must hold {_AVERAGED}"
            )
        if dtype is not None and not np.can_cast(sum_dtype(own), sum_dtype(dtype), "same_kind"):
            raise TypeError(
                f"{op}: {item.name_of(path)} has dtype {own}, whose mean cannot have dtype {dtype}"
            )
        arrays[path], entries[path] = x, (x.shape, own if dtype is None else dtype, x.device)
    return item


def is_in_memory(source: Any, depth: int = 0) -> bool:
    """Whether reading `source` is sure to load nothing."""
    values = source.values() if type(source) in _DICTS else [source]
    kinds = set(map(type, values))
    if not kinds.isdisjoint(_DICTS):
        return depth < _MAX_DEPTH and all(is_in_memory(x, depth + 1) for x in values)
    return all(
        hasattr(kind, "__dlpack__") or issubclass(kind, np.generic | numbers.Number)
        for kind in kinds
    )


def _shown(path: Path) -> str:
    keys = [repr(key) if isinstance(key, str) else reprlib.repr(key) for key in path]
    return keys[0] if len(keys) == 1 else "".join(f"[{key}]" for key in keys)


def _some(paths: list[Path]) -> str:
    shown = ", ".join(map(_shown, paths[:_SHOWN_KEYS]))
    return shown + (f" and {len(paths) - _SHOWN_KEYS} more" if len(paths) > _SHOWN_KEYS else "")


def _only_in(item: Item, other: Item) -> list[Path]:
    others = other.paths.keys() | other.mappings()
    return [path for path in item.paths if path not in others]


def require_alike(op: str, item: Item, first: Item) -> None:
    if item.entries == first.entries and item.paths == first.paths:
        return
    for kind, other, clashes in [
        ("a mapping", "an array", item.mappings() & first.entries.keys()),
        ("an array", "a mapping", first.mappings() & item.entries.keys()),
    ]:
        if clashes:
            path = min(clashes, key=repr)
            this, that = item.name_of(path), first.name_of(path)
            raise TypeError(f"{op}: {this} is {kind} but {that} is {other}")
    differences = [
        f"{verb} {_some(paths)}"
        for verb, paths in [("lacks", _only_in(first, item)), ("adds", _only_in(item, first))]
        if paths
    ]
    if differences:
        raise ValueError(
            f"{op}: {item.name} has other keys than {first.name}: it {', and '.join(differences)}"
        )
    facts = [(ValueError, "has shape"), (TypeError, "has dtype"), (ValueError, "is on")]
    for path, entry in first.entries.items():
        for (error, verb), got, wanted in zip(facts, item.entries[path], entry, strict=True):
            if got != wanted:
                this, that = item.name_of(path), first.name_of(path)
                raise error(f"{op}: {this} {verb} {got} but {that} {verb} {wanted}")
