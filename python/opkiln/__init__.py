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
    tile,
    zeros_like,
)
from opkiln._average import RunningAverage, average
from opkiln._control import empty_cache, explain, get_num_threads, set_num_threads
from opkiln._core import Array
from opkiln._devices import Device, asarray, devices, synchronize, to_numpy
from opkiln._elementwise_ops import (
    add,
    add_padded,
    clip,
    hard_sigmoid,
    hard_swish,
    multiply,
    relu,
    sigmoid,
    softmax,
)
from opkiln._errors import DeviceError
from opkiln._layout_ops import pad, reshape, transpose
from opkiln._program import Program, Step
from opkiln._window_ops import avg_pool2d, conv2d, depthwise_conv2d, linear, max_pool2d

concatenate = concat
full = fill

__version__: str = _core.version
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
    "empty_cache",
    "explain",
    "fill",
    "full",
    "get_num_threads",
    "hard_sigmoid",
    "hard_swish",
    "linear",
    "max_pool2d",
    "multiply",
    "pad",
    "raw_ops",
    "relu",
    "reshape",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "split",
    "stack",
    "synchronize",
    "tile",
    "to_numpy",
    "transpose",
    "zeros_like",
]


def __getattr__(name: str) -> _ModuleType:
    """Import the parts that need other packages when they are first used."""
    if name in ("dask", "onnx"):
        return _importlib.import_module(f"opkiln.{name}")
    raise AttributeError(f"module 'opkiln' has no attribute {name!r}")


_settings.apply()
