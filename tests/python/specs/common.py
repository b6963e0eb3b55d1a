"""Pieces of references and samples that several families use."""

import numpy as np
from hypothesis import strategies as st

from support import dtypes, layouts
from support.checks import Estimate

# One item, one long row, and rows that are narrow, one vector wide, and ragged.
MATRICES = [(1, 1), (1, 9001), (701, 3), (131, 16), (37, 67)]
# The widths of the small samples: one that no vector divides, and one that all of a device's do.
SMALL_WIDTHS = (3, 16)
EMPTY = (0, 4, 3)

fused_activations = st.sampled_from([None, None, "relu", "relu6", "hard_swish"])


def strided_matrices(make):
    """Narrow and wide matrices of 131 rows, in each layout that kernels read in place."""
    for layout in (layouts.sliced, layouts.backwards, layouts.transposed, layouts.broadcast):
        for width in (3, 70):
            yield layout(make(131, width))


def broadcast_from(draw, shape):
    """Draw a shape that broadcasts to `shape`."""
    tail = shape[draw(st.sampled_from([0, 0, *range(len(shape) + 1)])) :]
    return tuple(draw(st.sampled_from([n, n, 1])) for n in tail)


def promoted(*operands):
    """Return the result's dtype, and the operands rounded to it and widened to its accumulator."""
    given = [x for x in operands if x is not None]
    strong = [x for x in given if type(x) not in (int, float)]
    # Beside bfloat16, NumPy does not treat a Python float as weak.
    all_bfloat16 = {np.asarray(x).dtype for x in strong} == {dtypes.BFLOAT16}
    dtype = dtypes.BFLOAT16 if all_bfloat16 else np.result_type(*given)
    wide = dtypes.accumulator(dtype)
    return dtype, *(x if x is None else np.asarray(x, dtype).astype(wide) for x in operands)


def product(a, b):
    if a.dtype.kind != "c":
        return a * b
    # NumPy's own complex product uses fused multiply-adds on some machines.
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), a.dtype)
    result.real = a.real * b.real - a.imag * b.imag
    result.imag = a.real * b.imag + a.imag * b.real
    return result


def activated(total, error, activation, accumulator, dtype):
    """Estimate the activation of a sum that is within `error` of `total`."""
    # An infinite term leaves nothing to round, even where the activation makes the sum finite.
    error = np.nan_to_num(error, posinf=0)
    if activation != "hard_swish":
        low, high = {None: (-np.inf, None), "relu": (0, None), "relu6": (0, 6)}[activation]
        return Estimate(np.asarray(np.clip(total, low, high)), error, dtype)
    exact, info = np.maximum(total, -3) * np.clip((total + 3) / 6, 0, 1), np.finfo(accumulator)
    # The slope is at most 1.5, and the formula has four roundings of its own.
    own = np.where(total > 4, 0, 3 * info.eps * np.abs(exact) + info.smallest_subnormal)
    return Estimate(np.asarray(exact), 1.5 * error + own, dtype)
