"""What planning costs on a graph whose kernels cost next to nothing."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser

import opkiln.onnx

NODE_COUNT = 500


def seconds_of(run: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def planning_seconds() -> float:
    """Planning is what a shape's first call takes beyond its second."""
    # Each node launches a kernel of its own.
    kinds = ["Softmax({0})", "MatMul({0}, w)", "Sigmoid({0})", "Concat <axis=0> ({0}, empty)"]
    nodes = (f"v{i + 1} = " + kinds[i % len(kinds)].format(f"v{i}") for i in range(NODE_COUNT))
    model = opkiln.onnx.load(
        onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 18]>'
            f"g (float[n, 2] v0) => (float[n, 2] v{NODE_COUNT})"
            f"<float[2, 2] w = {{1, 2, 3, 4}}, float[0, 2] empty = {{}}> {{ {' '.join(nodes)} }}"
        )
    )
    inputs = (np.ones((length, 2), np.float32) for length in range(9, 73))
    return statistics.median(seconds_of(model, x) - seconds_of(model, x) for x in inputs)
