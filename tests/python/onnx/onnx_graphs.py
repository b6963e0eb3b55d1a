"""Small models, written in ONNX's text syntax, and their check against onnx's evaluator."""

from unittest import mock

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import opkiln.onnx
from opkiln.onnx import _stored


def normal(*shape):
    """The same shape gives the same numbers."""
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def ints(*values):
    return np.array(values, np.int64)


def build(nodes, inputs, *, outputs="y", opset=20, **constants):
    """`inputs` maps each name to an example array, or to the shape of a float32 one."""
    graph = onnx.parser.parse_graph(f"test () => ({outputs}) {{ {nodes} }}")
    for name, x in inputs.items():
        shape, dtype = (x, np.float32) if isinstance(x, tuple) else (x.shape, x.dtype)
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph.input.append(helper.make_tensor_value_info(name, code, shape))
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), n) for n, x in constants.items()
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def check(nodes, x, *, device="cpu", reference=None, **options):
    """Compare the outputs for the input `x`, and return the ops of the program's steps."""
    inputs = x if isinstance(x, dict) else {"x": x}
    proto = build(nodes, inputs, **options)
    model = opkiln.onnx.load(proto, device=device)

    results = model.run(inputs).values()
    with mock.patch.object(_stored, "LEAST_BYTES", 5):  # Large weights are read another way.
        as_large = opkiln.onnx.load(proto, device=device).run(inputs).values()

    expected = ReferenceEvaluator(proto).run(None, inputs) if reference is None else reference
    for result, wanted in zip([*results, *as_large], [*expected] * 2, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        # Folding and the order of a sum move a result by a few units of the largest one's last bit.
        slack = 0 if wanted.dtype.kind != "f" else 16 * np.finfo(wanted.dtype).eps
        atol = slack * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=atol)
    return [step.op for step in model.profile(*inputs.values())]
