"""LiteRT, on a model of one op."""

from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from benchmarks.checking import reference
from benchmarks.contenders import THREADS, Case
from benchmarks.workload import LEAKY_SLOPE, SPATIAL, WEIGHTED, Arrays, Workload

MISSING_OPS = {
    "float16": ("add_n", *SPATIAL),
    "bfloat16": ("add_n",),
    "float64": ("concat", "split", "add_n", "add", "softmax"),
}


def has_kernel(w: Workload) -> bool:
    if w.op == "softmax" and w.axis != -1:
        return False
    return w.op not in MISSING_OPS.get(w.dtype, ())


def operands(w: Workload, xs: Arrays, *, packed: bool) -> tuple[Arrays, range]:
    """The op's inputs, and which of them are given on each call; the rest are constants."""
    x = xs[0]
    if w.op in WEIGHTED:
        weights = xs[1][None] if w.op == "depthwise" else np.moveaxis(xs[1], -1, 0).copy()
        return [x, weights, np.zeros(xs[1].shape[-1], w.dtype)], range(1 if packed else 2)
    if w.op == "split":
        return [np.array(w.axis, np.int32), x], range(1, 2)
    if w.op == "fill":
        return [np.array(x.shape, np.int32), np.array(w.arg, w.dtype)], range(1, 2)
    if w.op in ("tile", "reshape", "transpose"):
        return [x, np.array(w.arg, np.int32)], range(1)
    return xs, range(len(xs))


def make_operator(w: Workload, inputs: list[int], outputs: list[int]) -> tuple[Any, Any]:
    """The operator's code, and the operator."""
    slide = {"padding": getattr(schema.Padding, w.pad), "strideW": w.stride, "strideH": w.stride}
    pool = {"filterWidth": w.arg, "filterHeight": w.arg, **slide}
    with_options: dict[str, tuple[str, str, dict[str, Any]]] = {
        "concat": ("CONCATENATION", "Concatenation", {"axis": w.axis}),
        "stack": ("PACK", "Pack", {"valuesCount": len(inputs), "axis": w.axis}),
        "split": ("SPLIT", "Split", {"numSplits": w.arg}),
        "add": ("ADD", "Add", {}),
        "leaky_relu": ("LEAKY_RELU", "LeakyRelu", {"alpha": LEAKY_SLOPE}),
        "softmax": ("SOFTMAX", "Softmax", {"beta": 1.0}),
        "max_pool": ("MAX_POOL_2D", "Pool2D", pool),
        "avg_pool": ("AVERAGE_POOL_2D", "Pool2D", pool),
        "depthwise": ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", {"depthMultiplier": 1, **slide}),
        "conv": ("CONV_2D", "Conv2D", slide),
        "linear": ("FULLY_CONNECTED", "FullyConnected", {}),
    }
    name, options, fields = with_options.get(w.op, (w.op.upper(), "", {}))
    operator = schema.OperatorT(0, inputs, outputs)
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
        operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
    code = getattr(schema.BuiltinOperator, name)
    return schema.OperatorCodeT(min(code, 127), builtinCode=code), operator


def make_model(w: Workload, args: Arrays, fed: range, results: Arrays) -> bytes:
    """Tensors are numbered through `args` and then `results`, of which only the shapes count."""
    is_quantized = w.dtype in ("uint8", "int16")
    identity = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0]) if is_quantized else None
    buffers, tensors = [schema.BufferT()], []
    for i, array in enumerate(args + results):
        is_arg, buffer = i < len(args), 0
        if is_arg and i not in fed:
            buffer = len(buffers)
            buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        dtype = getattr(schema.TensorType, (array.dtype.name if is_arg else w.dtype).upper())
        tensors.append(schema.TensorT(list(array.shape), dtype, buffer, f"t{i}", identity))
    outputs = list(range(len(args), len(tensors)))
    code, operator = make_operator(w, list(range(len(args))), outputs)
    graph = schema.SubGraphT(tensors, list(fed), outputs, [operator])
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, [code], [graph], buffers=buffers).Pack(builder), b"TFL3")
    return bytes(builder.Output())


def cases(w: Workload, xs: Arrays, *, packed: bool = False, copies: bool = True) -> Iterator[Case]:
    if not has_kernel(w):
        return
    args, fed = operands(w, xs, packed=packed)
    model = make_model(w, args, fed, reference(w, xs))
    interpreter = Interpreter(model_content=model, num_threads=THREADS)
    interpreter.allocate_tensors()
    outputs = [int(details["index"]) for details in interpreter.get_output_details()]

    def run() -> Arrays:
        for i in fed:
            interpreter.set_tensor(i, args[i])
        interpreter.invoke()
        return [interpreter.get_tensor(i) for i in outputs]

    run()
    yield Case(
        run if copies else interpreter.invoke,
        lambda _: [interpreter.get_tensor(i) for i in outputs],
    )


def packed_cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    """Weights are constants of the model, packed before timing."""
    if w.op in WEIGHTED:
        yield from cases(w, xs, packed=True)


def kernel_cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    """`invoke()` alone: packed weights, no array in or out, no allocation."""
    yield from cases(w, xs, packed=True, copies=False)
