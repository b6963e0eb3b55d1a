"""The `reduce` kernel, which only an ONNX model reaches."""

import numpy as np
import onnx.helper

import opkiln as ok
import opkiln.onnx
from support import devices, dtypes
from support.calls import launched_kernels
from support.checks import Estimate, assert_result

DTYPES = ["int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
# The middle axis is reduced. The longest are cut into parts on a device.
SHAPES = {
    "reduce.rows": [(701, 3, 1), (37, 67, 1), (131, 16, 1), (2, 70001, 1)],
    "reduce.columns": [(3, 5, 2), (2, 21, 67), (5, 37, 16), (1, 3001, 3), (1, 3, 1031)],
}
SMALL_SHAPES = {
    "reduce.rows": [(5, 3, 1), (3, 48, 1), (1, 4099, 1)],
    "reduce.columns": [(2, 5, 3), (2, 5, 16), (1, 515, 3)],
}


def _model(op, x):
    kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, ["x"], ["y"], axes=[1], keepdims=0)],
        "reduction",
        [onnx.helper.make_tensor_value_info("x", kind, x.shape)],
        [onnx.helper.make_tensor_value_info("y", kind, x.shape[::2])],
    )
    proto = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
    return opkiln.onnx.load(proto, device=devices.current())


def _mean(x):
    wide, info = x.astype(np.float64), np.finfo(dtypes.accumulator(x.dtype))
    # This is far below what one running sum may drift by, and what a lost term would cost.
    return Estimate(wide.mean(1), 16 * info.eps * np.abs(wide).mean(1), x.dtype)


def check_reductions(candidate, shapes, dtype):
    """Require that the shapes launch `candidate` and match NumPy. Return the results."""
    rng, results, launched = np.random.default_rng(0), [], set()
    for shape in shapes[candidate]:
        x = dtypes.random_array(rng, shape, dtype)
        references = {"ReduceMax": x.max(1)}
        if dtypes.is_float(x.dtype):
            references["ReduceMean"] = _mean(x)
        for op, expected in references.items():
            model = _model(op, x)
            launched.update(launched_kernels(ok.explain(model, x)))
            results.append(model(x))
            assert_result(results[-1], expected, (op, shape))
    # The host leaves maxima and long rows to "columns", so its "rows" takes no integers.
    assert candidate in launched or (devices.on_host() and not dtypes.is_float(np.dtype(dtype)))
    return results
