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
from opkiln._convert import DeviceError
from opkiln._core import Array
from opkiln._devices import Device, asarray, devices, synchronize, to_numpy
from opkiln._elementwise_ops import add, add_padded, clip, multiply, relu, softmax
from opkiln._layout_ops import pad, reshape, transpose
from opkiln._window_ops import avg_pool2d, depthwise_conv2d, max_pool2d

concatenate = concat
full = fill

__version__: str = _core.version
__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "add",
    "add_n",
    "add_padded",
    "asarray",
    "avg_pool2d",
    "clip",
    "concat",
    "concat_offset",
    "concatenate",
    "constant",
    "depthwise_conv2d",
    "devices",
    "empty_cache",
    "explain",
    "fill",
    "full",
    "get_num_threads",
    "max_pool2d",
    "multiply",
    "pad",
    "raw_ops",
    "relu",
    "reshape",
    "set_num_threads",
    "softmax",
    "split",
    "stack",
    "synchronize",
    "tile",
    "to_numpy",
    "transpose",
    "zeros_like",
]

_settings.apply()
