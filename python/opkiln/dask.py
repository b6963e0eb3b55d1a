"""Sums and averages as lazy tree reductions on Dask. It needs opkiln's `dask` extra."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, SupportsFloat

import numpy as np

from opkiln import _core
from opkiln._average_inputs import (
    Path,
    flattened,
    iterate,
    name_at,
    nested,
    read_array,
    read_item,
    read_weights,
    require_alike,
    sum_dtype,
)
from opkiln._average_sums import Sums, rounded
from opkiln._errors import prefixed, renamed
from opkiln._typing import ArrayLike, HostArray

try:
    import dask.array as da
    from dask.base import tokenize
    from dask.delayed import Delayed, delayed
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise ImportError("opkiln.dask needs Dask; install opkiln's dask extra") from error

__all__ = ["add_n", "average"]

# A task holds this many inputs at once: 512 MiB at Dask's default chunk size.
_FAN_IN = 4
_ADD_N = "dask.add_n"
_AVERAGE = "dask.average"

_Task = Callable[..., Any]


# The tasks. None changes its inputs, so any may be run again after a worker is lost.


def _add_blocks(dtype: np.dtype[Any], weights: HostArray | None, *blocks: Any) -> Any:
    # The other blocks are promoted to the first's dtype as they are read.
    return _core.add_n([np.asanyarray(blocks[0], dtype), *blocks[1:]], weights, None)


def _sum_items(start: int, weights: list[float], *sources: Any) -> Sums:
    sums = Sums()
    items = [read_item(_AVERAGE, f"items[{i}]", x) for i, x in enumerate(sources, start)]
    sums.add(_AVERAGE, items, weights)
    return sums


def _merge_sums(*parts: Sums) -> Sums:
    sums = Sums()
    for part in parts:
        sums.merge(_AVERAGE, part)
    return sums


def _mean(sums: Sums) -> Any:
    return sums.mean(_AVERAGE)


# The graphs.


def _tree(
    nodes: Sequence[Any], leaf: Callable[[slice], _Task], combine: _Task, finish: _Task, call: _Task
) -> Any:
    """`leaf(run)` gives the task that reads `nodes[run]`; `call(task, *inputs)` makes a node."""

    def runs() -> list[slice]:
        return [slice(start, start + _FAN_IN) for start in range(0, len(nodes), _FAN_IN)]

    nodes = [call(leaf(run), *nodes[run]) for run in runs()]
    while len(nodes) > 1:
        groups = [nodes[run] for run in runs()]
        nodes = [call(combine, *group) if len(group) > 1 else group[0] for group in groups]
    return call(finish, nodes[0])


def _reduce_blocks(
    name: str, arrays: list[Any], dtype: np.dtype[Any], tree: Callable[..., Any]
) -> Any:
    """Make a `tree` for each block.

    The tasks are spelt out because Dask would fuse a tree of `map_blocks` into one task per block,
    which needs that block of every input at once.
    """
    axes = tuple(range(arrays[0].ndim))
    if axes and not any(arrays[0].shape):  # Dask does not rechunk these.
        arrays = [da.empty(x.shape, dtype=x.dtype, chunks=-1) for x in arrays]
    if any(x.chunks != arrays[0].chunks for x in arrays):
        _, arrays = da.unify_chunks(*(part for x in arrays for part in (x, axes)), warn=False)
    graph: dict[Any, Any] = {}

    def call(task: _Task, *inputs: Any) -> Any:
        key = (f"partial-{name}", len(graph))
        graph[key] = (task, *inputs)
        return key

    for index in np.ndindex(arrays[0].numblocks):
        root = tree([(x.name, *index) for x in arrays], call=call)
        graph[(name, *index)] = graph.pop(root)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=arrays)
    return da.Array(layers, name, arrays[0].chunks, meta=np.empty((0,) * len(axes), dtype))


def _lazy(op: str, name: str, x: Any) -> Any:
    """`x` as a Dask array of known shape."""
    if isinstance(x, _core.Array):
        raise TypeError(f"{op}: {name} is on {x.device}; move it with to_numpy")
    if isinstance(x, Delayed):
        raise TypeError(f"{op}: {name} is delayed; give it a shape with dask.array.from_delayed")
    if not isinstance(x, da.Array):
        array = read_array(op, name, x)
        try:
            return da.from_array(array, chunks=-1)  # It copies the array.
        except MemoryError as error:
            raise prefixed(f"{op}: {name}", error) from None
    if any(map(math.isnan, x.shape)):
        raise ValueError(f"{op}: {name} has shape {x.shape}; call its compute_chunk_sizes()")
    read_array(op, name, x._meta)  # Refuses masked, sparse and GPU blocks.
    return x


def add_n(arrays: Iterable[Any], /, *, weights: ArrayLike | None = None) -> Any:
    """Return a Dask array that is the sum of `arrays`, which have one shape and any chunks.

    Dtypes and `weights` are those of `opkiln.add_n`, and half types are still rounded once. Terms
    are grouped in a tree, so a float sum of more than four may differ in its last bits.

    Examples
    --------
    >>> add_n([da.ones(4, chunks=2), da.arange(4.0, chunks=3)], weights=[1, 10]).compute()
    array([ 1., 11., 21., 31.])
    """
    terms = [
        _lazy(_ADD_N, f"arrays[{i}]", x) for i, x in enumerate(iterate(_ADD_N, "arrays", arrays))
    ]
    for i, x in enumerate(terms):
        if x.shape != (shape := terms[0].shape):
            raise ValueError(
                f"{_ADD_N}: arrays[{i}] has shape {x.shape} but arrays[0] has shape {shape}"
            )
    try:
        dtype = _core.add_n([np.empty(0, x.dtype) for x in terms], weights, None).dtype
    except (TypeError, ValueError, OverflowError) as error:
        raise renamed(_ADD_N, error) from None
    factors = None if weights is None else read_array(_ADD_N, "weights", weights).copy()
    add = partial(_add_blocks, sum_dtype(dtype))
    tree = partial(
        _tree,
        leaf=lambda run: partial(add, None if factors is None else factors[run]),
        combine=partial(add, None),
        finish=partial(rounded, dtype=dtype),
    )
    return _reduce_blocks(f"add_n-{tokenize(terms, factors)}", terms, dtype, tree)


def _held(name: str, source: Any) -> Any:
    """An item of Dask's objects, which later writes to the memory of `source` do not reach."""

    values = flattened(_AVERAGE, name, source)
    for path, x in values.items():
        if not isinstance(x, Delayed | dict):
            values[path] = _lazy(_AVERAGE, name_at(name, path), x)
    return nested(values)


def _lazy_item(name: str, source: Any) -> tuple[dict[Path, Any], Any]:
    """A held item's Dask arrays by path, and an item like it that holds no memory."""

    def like(path: Path, x: Any) -> Any:
        if isinstance(x, dict):
            return x
        x = _lazy(_AVERAGE, name_at(name, path), x)
        try:
            return np.broadcast_to(np.empty((), x.dtype), x.shape)
        except ValueError as error:  # Its size overflows.
            raise prefixed(f"{_AVERAGE}: {name_at(name, path)}", error) from None

    arrays = flattened(_AVERAGE, name, source)
    return arrays, nested({path: like(path, x) for path, x in arrays.items()})


def average(items: Iterable[Any], /, *, weights: Iterable[SupportsFloat] | None = None) -> Any:
    """Return the lazy weighted mean of `items`, by the rules of `opkiln.average`.

    Dask arrays, of any chunks, give a Dask array, and mappings of them give a dict of Dask arrays.
    If any item is delayed, such as the loading of a state dict, the result is delayed.

    Examples
    --------
    >>> average([delayed(dict)(w=[x, 2 * x]) for x in (1.0, 5.0)], weights=[3, 1]).compute()
    {'w': array([2., 4.])}
    """
    sources = [_held(f"items[{i}]", x) for i, x in enumerate(iterate(_AVERAGE, "items", items))]
    values = read_weights(_AVERAGE, weights, len(sources))

    def leaf(run: slice) -> _Task:
        return partial(_sum_items, run.start, values[run])

    tree = partial(_tree, leaf=leaf, combine=_merge_sums, finish=_mean)
    if any(isinstance(source, Delayed) for source in sources):
        return tree(sources, call=lambda task, *inputs: delayed(task)(*inputs))

    lazy = [_lazy_item(f"items[{i}]", source) for i, source in enumerate(sources)]
    first, *others = (read_item(_AVERAGE, f"items[{i}]", like) for i, (_, like) in enumerate(lazy))
    for item in others:
        require_alike(_AVERAGE, item, first)
    means = {}
    for key, (_, dtype, _) in first.entries.items():
        terms = [arrays[key] for arrays, _ in lazy]
        means[key] = _reduce_blocks(f"average-{tokenize(terms, values)}", terms, dtype, tree)
    return first.shaped(means)
