"""The ONNX ops that can work on a model's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from opkiln.onnx import _activations, _arithmetic, _layers, _movement, _pools


class Op(NamedTuple):
    # Takes the Node and a Value for each input, and returns a Value or a list of them.
    lower: Callable[..., Any]
    # From this input on, all are settings: their values must be known during the trace.
    first_setting: int | None = None
    # Whether it may take over the pending work of an input.
    merges: bool = False


OPS = {
    "Add": Op(_arithmetic.add, merges=True),
    "AveragePool": Op(_pools.average_pool),
    "BatchNormalization": Op(_arithmetic.batch_normalization, 1, merges=True),
    "Clip": Op(_activations.clip, 1),
    "Concat": Op(_movement.concat),
    "ConstantOfShape": Op(NotImplemented, 0),  # Its one input is a setting, so it is folded.
    "Conv": Op(_layers.conv, merges=True),
    "Div": Op(_arithmetic.div, merges=True),
    "Dropout": Op(_activations.dropout, 1, merges=True),
    "Expand": Op(_movement.expand, 1),  # PyTorch puts one before each Tile.
    "Flatten": Op(_movement.flatten),
    "Gemm": Op(_layers.gemm),
    "GlobalAveragePool": Op(_pools.global_average_pool),
    "GlobalMaxPool": Op(_pools.global_max_pool),
    "HardSigmoid": Op(_activations.hard_sigmoid),
    "HardSwish": Op(_activations.hard_swish),
    "Identity": Op(_movement.identity, merges=True),
    "LeakyRelu": Op(_activations.leaky_relu),
    "MatMul": Op(_layers.mat_mul),
    "MaxPool": Op(_pools.max_pool),
    "Mul": Op(_arithmetic.mul, merges=True),
    "PRelu": Op(_activations.prelu),
    "Pad": Op(_movement.pad, 1),
    "ReduceMax": Op(_pools.reduce_max, 1),  # PyTorch writes a global max pool as this.
    "ReduceMean": Op(_pools.reduce_mean, 1),
    "Relu": Op(_activations.relu),
    "Reshape": Op(_movement.reshape, 1),
    "Sigmoid": Op(_activations.sigmoid),
    "Softmax": Op(_activations.softmax),
    "Split": Op(_movement.split, 1),
    "Squeeze": Op(_movement.squeeze, 1),
    "Sub": Op(_arithmetic.sub, merges=True),
    "Sum": Op(_arithmetic.sum_),
    "Tile": Op(_movement.tile, 1),
    "Transpose": Op(_movement.transpose),
    "Unsqueeze": Op(_movement.unsqueeze, 1),
}
