"""Tensor kernels for Python without the framework. NumPy and DLPack arrays in, NumPy arrays out."""

from opkiln import _core, _settings, raw_ops
from opkiln._array_ops import (
    add_n,
    concat,
    concat_offset,
    constant,
    fill,
    split,
    stack,
    tile,
    zeros_like,
)
from opkiln._control import empty_cache, explain, get_num_threads, set_num_threads

concatenate = concat
full = fill

__version__: str = _core.version
__all__ = [
    "add_n",
    "concat",
    "concat_offset",
    "concatenate",
    "constant",
    "empty_cache",
    "explain",
    "fill",
    "full",
    "get_num_threads",
    "raw_ops",
    "set_num_threads",
    "split",
    "stack",
    "tile",
    "zeros_like",
]

_settings.apply()
