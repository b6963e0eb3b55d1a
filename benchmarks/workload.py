"""The description of one op on one set of shapes."""

from dataclasses import dataclass
from math import prod
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np
from numpy.typing import NDArray

from benchmarks import goals

Array = NDArray[Any]
Arrays = list[Array]
Shape = tuple[int, ...]

LEAKY_SLOPE = 0.1
CONVS = ("conv", "depthwise")
WEIGHTED = (*CONVS, "linear")
SPATIAL = (*CONVS, "max_pool", "avg_pool")


@dataclass(frozen=True)
class Workload:
    """Images are square and NHWC, conv weights HWIO, depthwise weights HWC, linear ones IO.

    Padding follows TensorFlow. `arg` is the number of parts for a split (whose pieces must be
    contiguous), the value for a fill, the multiples for a tile, the window for a pool, the shape
    for a reshape, the width for a pad and the axes for a transpose (whose result must be
    contiguous).
    """

    name: str
    family: goals.Family
    op: str
    shapes: list[Shape]
    dtype: str = "float32"
    axis: int = -1
    arg: Any = None
    stride: int = 1
    pad: str = "VALID"
    sliced: str = ""  # Inputs but weights are views: "cropped" or "stepped" along the last axis.

    @property
    def families(self) -> tuple[goals.Family, ...]:
        """Every family whose mean this workload counts in."""
        if self.family is goals.NARROW and self.op == "add":
            return self.family, goals.NARROW_BROADCAST
        has_long_rows = self.axis == -1 and self.shapes[0][-1] >= goals.LONG_ROW_LENGTH
        if self.family is goals.SOFTMAX and has_long_rows:
            return self.family, goals.LONG_SOFTMAX
        return (self.family,)

    @property
    def window(self) -> int:
        return int(self.arg) if self.op.endswith("pool") else self.shapes[1][0]

    @property
    def pads(self) -> tuple[int, int]:
        """(before, after), the same for height and width."""
        size = self.shapes[0][1]
        total = (size - 1) // self.stride * self.stride + self.window - size
        return (total // 2, total - total // 2) if self.pad == "SAME" else (0, 0)

    @property
    def output_size(self) -> int:
        if self.op in SPATIAL:
            batch, size, _, _ = self.shapes[0]
            side = (size + sum(self.pads) - self.window) // self.stride + 1
            return batch * side**2 * self.shapes[-1][-1]
        if self.op == "linear":
            return self.shapes[0][0] * self.shapes[1][1]
        if self.op in ("add", "multiply", "add_n"):
            return prod(np.broadcast_shapes(*self.shapes))
        return sum(map(prod, self.shapes)) * (prod(self.arg) if self.op == "tile" else 1)

    @property
    def moved_bytes(self) -> int:
        """What any kernel must read and write."""
        read = 0 if self.op in ("fill", "zeros_like") else sum(map(prod, self.shapes))
        return (read + self.output_size) * np.dtype(self.dtype).itemsize

    @property
    def multiply_adds(self) -> int:
        return self.output_size * prod(self.shapes[1][:-1]) if self.op in WEIGHTED else 0

    def laid_out(self, xs: Arrays) -> Arrays:
        """Copies of the inputs, in memory from NumPy's allocator, as a user's would be."""
        copies = [x.copy() for x in xs]
        for i, x in enumerate(xs[: 1 if self.op in WEIGHTED else None] if self.sliced else []):
            *outer, length = x.shape
            if self.sliced == "cropped":
                copies[i] = np.zeros((*outer, length + 3), x.dtype)[..., 1:-2]
            else:
                copies[i] = np.zeros((*outer, 2 * length), x.dtype)[..., ::2]
            copies[i][...] = x
        return copies

    def inputs(self) -> Arrays:
        rng = np.random.default_rng(0)
        dtype = np.dtype(self.dtype)
        if self.dtype == "bool":
            return [rng.random(s) < 0.5 for s in self.shapes]
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            return [rng.integers(limits.min, limits.max + 1, s, dtype) for s in self.shapes]
        return [(rng.random(s, np.float32) * 16 - 8).astype(dtype) for s in self.shapes]
