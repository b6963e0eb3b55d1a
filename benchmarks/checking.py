"""Checks a contender's result against NumPy's."""

from typing import Any

import ml_dtypes
import numpy as np

from benchmarks.contenders import numpy as numpy_contender
from benchmarks.workload import SPATIAL, Array, Arrays, Workload

# Loose enough for a peer that rounds after every step. Integers must be exact.
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 1e-2, "bfloat16": 2e-2}
TOLERANCES |= {"complex64": TOLERANCES["float32"], "complex128": TOLERANCES["float64"]}
# PyTorch and ONNX Runtime sum a softmax row in float32, and miss by over 1e-4 at a million terms.
ERROR_PER_TERM = 1e-9


def as_arrays(result: Any) -> Arrays:
    return [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]


def reference(w: Workload, xs: Arrays) -> Arrays:
    """NumPy's result, computed in float64 where rounding matters."""
    if (
        w.op in (*SPATIAL, "linear", "softmax", "sigmoid", "hard_sigmoid", "hard_swish", "add_n")
        and w.dtype in TOLERANCES
    ):
        xs = [x.astype(np.result_type(x, np.float64)) for x in xs]
    return as_arrays(next(numpy_contender.cases(w, xs)).run())


def allowed_error(w: Workload, want: Array) -> Array | float:
    tolerance = TOLERANCES.get(w.dtype, 0)
    if w.op != "softmax":
        return tolerance * float(np.abs(want).max())
    if w.dtype == "float32":
        tolerance = max(tolerance, ERROR_PER_TERM * want.shape[w.axis])
    info = ml_dtypes.finfo(w.dtype)  # type: ignore[no-untyped-call]
    # Each probability must be right, though a peer may flush a subnormal one to zero.
    return np.maximum(tolerance * want, float(info.smallest_normal))


def check(w: Workload, result: Any, expected: Arrays) -> None:
    """Raise ValueError unless `result` has the shapes, dtype and values that it should."""
    for got, want in zip(as_arrays(result), expected, strict=True):
        if got.shape != want.shape or got.dtype != w.dtype:
            raise ValueError(f"got {got.dtype}{got.shape}, want {w.dtype}{want.shape}")
        if not np.array_equal(got, want):
            error = np.abs(got - want)
            if not np.all(error <= allowed_error(w, want)):
                raise ValueError(f"wrong values, off by up to {error.max():.3g}")
