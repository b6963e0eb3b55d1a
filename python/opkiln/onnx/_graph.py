"""A model as plain data. It holds no reference to the parsed file, and pickles by value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from opkiln.onnx._stored import Constant

# The inputs of which an op reads only the shape and the dtype.
_UNREAD_INPUT = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
RANDOM_OPS = "Bernoulli", "Multinomial", "RandomNormal", "RandomUniform"  # Or those with "Like".
# What the random ops read after their own inputs. The model gives it at each call.
RANDOM_STATE = "the state of the random ops"


class TensorInfo(NamedTuple):
    """An input or output of a model, as its file declares it.

    A dynamic dimension is None. So is a `shape`, or an output's `dtype`, that the file leaves out.
    """

    name: str
    shape: tuple[int | None, ...] | None
    dtype: np.dtype[Any] | None


class About(NamedTuple):
    """What a file says of its model, and running it does not need."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int | None
    metadata: dict[str, str]
    dimension_names: dict[str, tuple[str, ...]]  # Of each input and output. A name may be empty.
    overridable: tuple[TensorInfo, ...]  # The initializers that are also inputs.


@dataclass(frozen=True, eq=False)
class Node:
    op: str  # With its domain, if that is not ONNX's own: "com.microsoft.Gelu".
    name: str
    opset: int
    inputs: tuple[str, ...]  # "" is an input left out. The names that subgraphs capture come last.
    outputs: tuple[str, ...]  # "" is an output that nothing reads.
    attributes: dict[str, Any]  # Numbers, strings, lists of those, and ConstantOfShape's array.
    proto: Any  # The message, whose tensors hold their items.
    bodies: dict[str, Graph] = field(default_factory=dict)  # The subgraphs, by attribute.

    def __str__(self) -> str:
        return f"{self.op} node {self.name!r}"

    @property
    def unread(self) -> int | None:
        """The input of which only the shape and the dtype matter."""
        return _UNREAD_INPUT.get(self.op)

    def reads(self) -> list[str]:
        """Return the inputs whose elements matter."""
        return [name for i, name in enumerate(self.inputs) if name and i != self.unread]


@dataclass
class Graph:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    nodes: list[Node]
    constants: dict[str, Constant]
    opsets: dict[str, int]
    specialised: set[str] = field(default_factory=set)  # Inputs whose values shape the program.
    problems: list[str] = field(default_factory=list)  # What is unsupported, outside the nodes.
    stored_bytes: int = 0  # Of the constants that the file holds in full.
    may_evaluate: bool = True  # Whether a node may be left to onnx's evaluator.
    captured: tuple[str, ...] = ()  # What the subgraphs of one node read from outside.
    about: About | None = None  # A subgraph has none.

    @property
    def hidden_inputs(self) -> tuple[TensorInfo, ...]:
        draws = any(RANDOM_STATE in node.inputs for node in self.nodes)
        return (TensorInfo(RANDOM_STATE, (2,), np.dtype(np.uint64)),) if draws else ()
