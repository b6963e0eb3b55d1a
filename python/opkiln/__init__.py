"""Tensor kernels for Python without the framework. NumPy and DLPack arrays in, NumPy arrays out."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from opkiln import _core, _settings, raw_ops
from opkiln._array_ops import (
    add_n,
    concat,
    concat_offset,
    constant,
    fill,
    split,
    stack,
    take,
    tile,
    zeros_like,
)
from opkiln._average import RunningAverage, average
from opkiln._comparison_ops import equal, greater, greater_equal, less, less_equal, not_equal, where
from opkiln._compile import compile as compile
from opkiln._control import empty_cache, explain, get_num_threads, set_num_threads
from opkiln._core import Array
from opkiln._devices import Device, asarray, devices, synchronize, to_numpy
from opkiln._elementwise_ops import (
    add,
    add_padded,
    astype,
    clip,
    divide,
    erf,
    hard_sigmoid,
    hard_swish,
    maximum,
    minimum,
    multiply,
    relu,
    sigmoid,
    softmax,
    sqrt,
    subtract,
)
from opkiln._errors import DeviceError
from opkiln._layout_ops import pad, reshape, transpose
from opkiln._product_ops import matmul
from opkiln._program import Program, Step
from opkiln._window_ops import avg_pool2d, conv2d, depthwise_conv2d, linear, max_pool2d

concatenate = concat
full = fill

__version__: str = _core.version
# `compile` is left out, since `from opkiln import *` must not hide Python's own.
__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Program",
    "RunningAverage",
    "Step",
    "add",
    "add_n",
    "add_padded",
    "asarray",
    "astype",
    "average",
    "avg_pool2d",
    "clip",
    "concat",
    "concat_offset",
    "concatenate",
    "constant",
    "conv2d",
    "depthwise_conv2d",
    "devices",
    "divide",
    "empty_cache",
    "equal",
    "erf",
    "explain",
    "fill",
    "full",
    "get_num_threads",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "hard_swish",
    "less",
    "less_equal",
    "linear",
    "matmul",
    "max_pool2d",
    "maximum",
    "minimum",
    "multiply",
    "not_equal",
    "pad",
    "raw_ops",
    "relu",
    "reshape",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "split",
    "sqrt",
    "stack",
    "subtract",
    "synchronize",
    "take",
    "tile",
    "to_numpy",
    "transpose",
    "where",
    "zeros_like",
]


def __getattr__(name: str) -> _ModuleType:
    """Import the parts that need other packages when they are first used."""
    if name in ("dask", "onnx"):
        return _importlib.import_module(f"opkiln.{name}")
    raise AttributeError(f"module 'opkiln' has no attribute {name!r}")


_settings.apply()
