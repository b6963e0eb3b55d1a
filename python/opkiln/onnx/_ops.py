"""The ONNX ops that opkiln's own kernels run, on data and on constants alike."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from opkiln.onnx import _elementwise, _layers, _movement
from opkiln.onnx._elementwise import binary, unary, variadic

# Dtypes, by name.
FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
REALS = FLOATS | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
ORDERED = REALS | {"bool"}
NUMBERS = REALS | {"complex64", "complex128"}


class Op(NamedTuple):
    # Takes the Builder, the Node and a Value for each input, and returns a Value or a list of them.
    translate: Callable[..., Any]
    # What its inputs may be, but for the settings. None is any dtype of fixed size.
    dtypes: Collection[str] | None = None
    # From this input on, all are settings: a model's scalar and vector inputs that they are
    # computed from are read on the host, and each new value of those is planned for.
    first_setting: int | None = None
    # Its settings may come from other inputs too.
    takes_data: bool = False


OPS = {
    "Add": Op(binary("add"), NUMBERS),
    "And": Op(binary("minimum"), {"bool"}),
    "AveragePool": Op(_layers.average_pool, FLOATS),
    "BatchNormalization": Op(_layers.batch_normalization, FLOATS, 1),
    "Cast": Op(_elementwise.cast, ORDERED),
    "CastLike": Op(_elementwise.cast_like, ORDERED),
    "Clip": Op(_elementwise.clip, REALS, 1, takes_data=True),
    "Concat": Op(_movement.concat),
    "ConstantOfShape": Op(_movement.constant_of_shape, None, 0),
    "Conv": Op(_layers.conv, FLOATS),
    "Div": Op(binary("onnx.divide"), REALS),
    "Dropout": Op(_movement.dropout, None, 1),
    "Equal": Op(binary("equal", bool), ORDERED),
    "Erf": Op(unary("erf"), FLOATS),
    "Expand": Op(_movement.expand, None, 1),
    "Flatten": Op(_movement.flatten),
    "Gather": Op(_movement.gather),
    "Gemm": Op(_layers.gemm, FLOATS),
    "GlobalAveragePool": Op(_layers.global_pool("onnx.mean"), FLOATS),
    "GlobalMaxPool": Op(_layers.global_pool("onnx.max"), REALS),
    "Greater": Op(binary("greater", bool), REALS),
    "GreaterOrEqual": Op(binary("greater_equal", bool), REALS),
    "HardSigmoid": Op(_elementwise.hard_sigmoid, FLOATS),
    "HardSwish": Op(unary("hard_swish"), FLOATS),
    "Identity": Op(_movement.identity),
    "LRN": Op(_layers.lrn, FLOATS),
    "LeakyRelu": Op(_elementwise.leaky_relu, FLOATS),
    "Less": Op(binary("less", bool), REALS),
    "LessOrEqual": Op(binary("less_equal", bool), REALS),
    "LogSoftmax": Op(_layers.softmax("onnx.log_softmax"), FLOATS),
    "MatMul": Op(_layers.mat_mul, REALS),
    "Max": Op(variadic("maximum"), REALS),
    "MaxPool": Op(_layers.max_pool, REALS),
    "Min": Op(variadic("minimum"), REALS),
    "Mul": Op(binary("multiply"), NUMBERS),
    "Not": Op(_elementwise.not_, {"bool"}),
    "Or": Op(binary("maximum"), {"bool"}),
    "PRelu": Op(_elementwise.prelu, REALS),
    "Pad": Op(_movement.pad, None, 1),
    "Pow": Op(_elementwise.pow_, REALS),
    "ReduceMax": Op(_layers.reduce("onnx.max"), REALS, 1),
    "ReduceMean": Op(_layers.reduce_mean, REALS, 1),
    "Relu": Op(_elementwise.relu, REALS),
    "Reshape": Op(_movement.reshape, None, 1),
    "Shape": Op(_movement.shape),
    "Sigmoid": Op(unary("sigmoid"), FLOATS),
    "Size": Op(_movement.size),
    "Slice": Op(_movement.slice_, None, 1),
    "Softmax": Op(_layers.softmax("onnx.softmax"), FLOATS),
    "Split": Op(_movement.split, None, 1),
    "Sqrt": Op(unary("sqrt"), FLOATS),
    "Squeeze": Op(_movement.squeeze, None, 1),
    "Sub": Op(binary("subtract"), NUMBERS),
    "Sum": Op(_elementwise.sum_, NUMBERS),
    "Tile": Op(_movement.tile, None, 1),
    "Transpose": Op(_movement.transpose),
    "Unsqueeze": Op(_movement.unsqueeze, None, 1),
    "Where": Op(_elementwise.where, ORDERED),
    "Xor": Op(binary("not_equal"), {"bool"}),
}


def settings_of(op: str, inputs: tuple[str, ...]) -> list[str]:
    first = OPS[op].first_setting if op in OPS else None
    return [] if first is None else [name for name in inputs[first:] if name]
