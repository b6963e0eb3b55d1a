"""Tensor kernels for Python without the framework. NumPy and DLPack arrays in, NumPy arrays out."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from opkiln import _core, _methods, _settings, raw_ops
from opkiln._arithmetic_ops import abs as abs
from opkiln._arithmetic_ops import (
    ceil,
    floor,
    floor_divide,
    fmod,
    negative,
    reciprocal,
    remainder,
    sign,
    square,
    trunc,
)
from opkiln._arithmetic_ops import pow as pow
from opkiln._arithmetic_ops import round as round
from opkiln._array_ops import (
    add_n,
    concat,
    concat_offset,
    constant,
    fill,
    pad_stack,
    split,
    stack,
    take,
    take_along_axis,
    tile,
    zeros_like,
)
from opkiln._average import RunningAverage, average
from opkiln._comparison_ops import equal, greater, greater_equal, less, less_equal, not_equal, where
from opkiln._compile import compile as compile
from opkiln._control import empty_cache, explain, get_num_threads, set_num_threads
from opkiln._core import Array
from opkiln._creation_ops import arange, full_like, ones, ones_like, zeros
from opkiln._devices import Device, asarray, devices, synchronize, to_numpy
from opkiln._elementwise_ops import (
    add,
    add_padded,
    astype,
    clip,
    divide,
    hard_sigmoid,
    hard_swish,
    maximum,
    minimum,
    multiply,
    relu,
    sigmoid,
    softmax,
    subtract,
)
from opkiln._errors import DeviceError
from opkiln._layout_ops import broadcast_to, expand_dims, flip, pad, reshape, squeeze, transpose
from opkiln._logic_ops import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    isfinite,
    isinf,
    isnan,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
)
from opkiln._math_ops import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    log,
    log1p,
    log2,
    log10,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from opkiln._network_ops import attention, gelu, layer_norm, log_softmax, rms_norm, silu, softplus
from opkiln._product_ops import matmul
from opkiln._program import Program, Step
from opkiln._reduction_ops import all as all
from opkiln._reduction_ops import any as any
from opkiln._reduction_ops import argmax, argmin, cumulative_sum, mean, prod, std, top_k, var
from opkiln._reduction_ops import max as max
from opkiln._reduction_ops import min as min
from opkiln._reduction_ops import sum as sum
from opkiln._window_ops import (
    avg_pool2d,
    conv2d,
    conv_transpose2d,
    depthwise_conv2d,
    linear,
    max_pool2d,
    resize,
)

# NumPy's other spellings.
absolute = abs
amax = max
amin = min
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
around = round
bitwise_not = bitwise_invert
cumsum = cumulative_sum
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
right_shift = bitwise_right_shift
true_divide = divide
concatenate = concat
full = fill

__version__: str = _core.version
# Names such as `sum` and `compile` are left out: `from opkiln import *` must not hide Python's own.
__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Program",
    "RunningAverage",
    "Step",
    "absolute",
    "acos",
    "acosh",
    "add",
    "add_n",
    "add_padded",
    "amax",
    "amin",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "around",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "attention",
    "average",
    "avg_pool2d",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "broadcast_to",
    "ceil",
    "clip",
    "concat",
    "concat_offset",
    "concatenate",
    "constant",
    "conv2d",
    "conv_transpose2d",
    "cos",
    "cosh",
    "cumsum",
    "cumulative_sum",
    "depthwise_conv2d",
    "devices",
    "divide",
    "empty_cache",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "explain",
    "expm1",
    "fill",
    "flip",
    "floor",
    "floor_divide",
    "fmod",
    "full",
    "full_like",
    "gelu",
    "get_num_threads",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "hard_swish",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "layer_norm",
    "left_shift",
    "less",
    "less_equal",
    "linear",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "max_pool2d",
    "maximum",
    "mean",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "ones",
    "ones_like",
    "pad",
    "pad_stack",
    "power",
    "prod",
    "raw_ops",
    "reciprocal",
    "relu",
    "remainder",
    "reshape",
    "resize",
    "right_shift",
    "rms_norm",
    "rsqrt",
    "set_num_threads",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "synchronize",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tile",
    "to_numpy",
    "top_k",
    "transpose",
    "true_divide",
    "trunc",
    "var",
    "where",
    "zeros",
    "zeros_like",
]


def __getattr__(name: str) -> _ModuleType:
    if name in ("dask", "onnx", "ort", "tf"):
        return _importlib.import_module(f"opkiln.{name}")
    raise AttributeError(f"module 'opkiln' has no attribute {name!r}")


_methods.define()
_settings.apply()
