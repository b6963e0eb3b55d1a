"""ONNX Runtime, on a model of one op."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import THREADS, Case
from benchmarks.contenders.idioms import from_nchw, to_oihw
from benchmarks.workload import CONVS, LEAKY_SLOPE, SPATIAL, Arrays, Workload

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports home by default.

import onnxruntime
from onnx import helper, numpy_helper


def make_case(
    w: Workload,
    op: str,
    feeds: Arrays,
    constants: Arrays,
    attributes: dict[str, Any],
    *,
    nhwc: bool = False,
) -> Case:
    """Run `op` on `feeds`, given on each call, followed by `constants`, held in the model."""
    feed = {f"x{i}": x for i, x in enumerate(feeds)}
    initializers = [numpy_helper.from_array(c, f"c{i}") for i, c in enumerate(constants)]
    inputs = [*feed, *(tensor.name for tensor in initializers)]
    outputs = [f"y{i}" for i in range(w.arg if op == "Split" else 1)]
    if nhwc:  # ONNX Runtime folds these transposes into its blocked-layout reorders.
        nodes = [
            helper.make_node("Transpose", ["x0"], ["a"], perm=[0, 3, 1, 2]),
            helper.make_node(op, ["a", *inputs[1:]], ["b"], **attributes),
            helper.make_node("Transpose", ["b"], outputs, perm=[0, 2, 3, 1]),
        ]
    else:
        nodes = [helper.make_node(op, inputs, outputs, **attributes)]
    input_types = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    output_types = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, op, input_types, output_types, initializers)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    run = partial(
        onnxruntime.InferenceSession(model.SerializeToString(), options).run, outputs, feed
    )
    if w.op in SPATIAL and not nhwc:
        return Case(run, lambda ys: from_nchw(ys[0]), "nchw")
    return Case(run)


def spatial_cases(w: Workload, xs: Arrays, *, packed: bool) -> Iterator[Case]:
    op = {"max_pool": "MaxPool", "avg_pool": "AveragePool"}.get(w.op, "Conv")
    attributes: dict[str, Any] = {
        "kernel_shape": [w.window] * 2,
        "strides": [w.stride] * 2,
        "pads": np.repeat(w.pads, 2).tolist(),
    }
    if w.op == "depthwise":
        attributes["group"] = xs[0].shape[3]
    if w.op == "avg_pool" and w.window == xs[0].shape[1]:
        op, attributes = "GlobalAveragePool", {}
    weights = [to_oihw(w, k) for k in xs[1:]]
    for nhwc in (False, True):
        x = xs[0] if nhwc else np.ascontiguousarray(xs[0].transpose(0, 3, 1, 2))
        feeds, constants = ([x], weights) if packed else ([x, *weights], [])
        yield make_case(w, op, feeds, constants, attributes, nhwc=nhwc)


def cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    if w.dtype == "bfloat16":  # `run` takes no such arrays.
        return
    if w.op in SPATIAL:
        yield from spatial_cases(w, xs, packed=False)
    elif w.op in ("fill", "zeros_like"):
        value = numpy_helper.from_array(np.array([w.arg or 0], w.dtype))
        yield make_case(w, "ConstantOfShape", [np.array(w.shapes[0])], [], {"value": value})
    elif w.op == "stack":  # ONNX has no stack, so the inputs arrive with the new axis.
        yield make_case(w, "Concat", [np.expand_dims(x, w.axis) for x in xs], [], {"axis": w.axis})
    else:
        nodes: dict[str, tuple[str, Arrays, dict[str, Any]]] = {
            "concat": ("Concat", [], {"axis": w.axis}),
            "split": ("Split", [], {"axis": w.axis, "num_outputs": w.arg}),
            "add_n": ("Sum", [], {}),
            "tile": ("Tile", [np.array(w.arg)], {}),
            "add": ("Add", [], {}),
            "relu": ("Relu", [], {}),
            "relu6": ("Clip", [np.array(bound, w.dtype) for bound in (0, 6)], {}),
            "leaky_relu": ("LeakyRelu", [], {"alpha": LEAKY_SLOPE}),
            "softmax": ("Softmax", [], {"axis": w.axis}),
            "linear": ("MatMul", [], {}),
            "reshape": ("Reshape", [np.array(w.arg)], {}),
            "transpose": ("Transpose", [], {"perm": w.arg}),
        }
        op, constants, attributes = nodes[w.op]
        yield make_case(w, op, xs, constants, attributes)


def packed_cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    """Weights are constants of the model, packed before timing."""
    if w.op in CONVS:
        yield from spatial_cases(w, xs, packed=True)
    elif w.op == "linear":
        yield make_case(w, "MatMul", xs[:1], xs[1:], {})
