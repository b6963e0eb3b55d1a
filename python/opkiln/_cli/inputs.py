"""Giving each input of a model an array, from files or at random."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opkiln._cli import files
from opkiln._cli.terminal import note
from opkiln._typing import HostArray

if TYPE_CHECKING:
    from opkiln.onnx import TensorInfo


class Source(NamedTuple):
    """One INPUT of the command line, with what its file holds."""

    name: str | None  # That of NAME=FILE.
    path: str
    content: HostArray | dict[str, HostArray]


def read_source(word: str) -> Source:
    """Both a name and a path may hold "=", so the word is split where that gives a file."""
    splits = [(word[:i], word[i + 1 :]) for i, letter in enumerate(word) if letter == "=" and i]
    readings: list[tuple[str | None, str]] = [(None, word), *splits]
    likeliest = splits[0] if splits else readings[0]
    name, path = next((r for r in readings if os.path.exists(r[1])), likeliest)
    return Source(name, path, files.read(path))


def _require_input(name: str, names: list[str]) -> None:
    if name not in names:
        raise ValueError(f"there is no input {name!r}; the model takes {names}")


def _arrays_of(source: Source, names: list[str]) -> list[tuple[str | None, HostArray]]:
    """Return each array with its input's name, or None if it goes to the next free input."""
    name, path, content = source
    if name is not None:
        _require_input(name, names)
    if not isinstance(content, dict):
        return [(name, content)]
    if name is not None:
        if name not in content and len(content) != 1:
            raise ValueError(f"{path} has no array {name!r}; it holds {list(content)}")
        return [(name, content[name] if name in content else next(iter(content.values())))]
    unknown = [key for key in content if key not in names]
    if unknown and len(unknown) == len(content):
        note(f"{path} names no input of the model, so its arrays {unknown} are taken in order")
        return [(None, array) for array in content.values()]
    if unknown:
        note(f"the model has no input for the arrays {unknown} of {path}")
    return [(key, array) for key, array in content.items() if key in names]


def _has_shape(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(wanted in (None, size) for size, wanted in pairs)


def _fitted(array: HostArray, info: TensorInfo) -> HostArray:
    """Mend the two slips that `numpy.save` invites. The model refuses any other misfit."""
    what, dtype = f"input {info.name!r}", info.dtype
    is_float = dtype is not None and dtype.name in ("float16", "bfloat16", "float32")
    if is_float and array.dtype.name == "float64":
        try:
            with np.errstate(all="ignore", over="raise"):
                array = array.astype(dtype)
        except FloatingPointError:
            raise ValueError(f"{what} has float64 values that {dtype} cannot hold") from None
        note(f"{what} was converted from float64 to {dtype}")
    if info.shape is not None and _has_shape((1, *array.shape), info.shape):
        note(f"{what} has shape {array.shape}, so it was given a batch axis of 1")
        array = array[None]
    return array


def given(sources: Sequence[Source], infos: Sequence[TensorInfo]) -> dict[str, HostArray]:
    """Return the arrays of `sources` by input. Those without a name fill the rest, in order."""
    names = [info.name for info in infos]
    pairs = [pair for source in sources for pair in _arrays_of(source, names)]
    arrays: dict[str, HostArray] = {}
    for name, array in pairs:
        if name in arrays:
            raise ValueError(f"input {name!r} is given twice")
        if name is not None:
            arrays[name] = array
    if len(pairs) > len(names):
        raise ValueError(f"got {len(pairs)} input(s), but the model takes {len(names)}: {names}")
    free = [name for name in names if name not in arrays]
    arrays.update(zip(free, (array for name, array in pairs if name is None), strict=False))
    return {info.name: _fitted(arrays[info.name], info) for info in infos if info.name in arrays}


def require_all(arrays: dict[str, HostArray], infos: Sequence[TensorInfo]) -> None:
    names = [info.name for info in infos]
    if missing := [name for name in names if name not in arrays]:
        raise ValueError(f"input {missing[0]!r} is missing; the model takes {len(names)}: {names}")


def _shape_of(info: TensorInfo) -> tuple[int, ...]:
    remedy = f"--shape {info.name}=SHAPE"
    if info.shape is None:
        raise ValueError(f"the model gives input {info.name!r} no shape; pass {remedy}")
    shape = tuple(1 if size is None else size for size in info.shape)
    if shape != info.shape:
        note(f"input {info.name!r} has dynamic sizes, taken as 1; {remedy} sets them")
    return shape


def made_up(
    infos: Sequence[TensorInfo], shapes: dict[str, tuple[int, ...]], arrays: dict[str, HostArray]
) -> dict[str, HostArray]:
    """Return values for each input that `arrays` lacks.

    Floats are random. Integers and bools are ones, which are valid as tokens, masks and lengths.
    """
    for name in shapes:
        _require_input(name, [info.name for info in infos])
        if name in arrays:
            raise ValueError(f"input {name!r} has both a file and a --shape")
    rng = np.random.default_rng(0)
    made = {}
    for info in infos:
        if info.name in arrays:
            continue
        shape = shapes[info.name] if info.name in shapes else _shape_of(info)
        if info.dtype is not None and info.dtype.kind in "biu":
            made[info.name] = np.ones(shape, info.dtype)
        else:
            made[info.name] = np.asarray(rng.random(shape, np.float32), info.dtype)
    return made
