"""What opkiln aims for.

A ratio is the fastest peer's time over opkiln's, with the peer chosen anew for each workload.
"""

from dataclasses import dataclass

FLOOR = 0.9  # No workload's ratio may be lower.
FLOOR_EXEMPT = {"reshape_view"}  # NumPy's method builds a view faster than any function call.
TINY_CALL_LIMIT_US = 0.6


@dataclass(frozen=True)
class Family:
    """Workloads that stress the same thing, and the goal for the geometric mean of their ratios."""

    name: str
    goal: float | None  # None: only the floor applies.


TINY = Family("tiny calls", 2.0)
MANY = Family("many inputs", 12.0)
NARROW = Family("narrow or high rank", 3.0)
HALF_ADD_N = Family("half add_n", 5.0)
MEMORY = Family("memory-sized", 1.6)
STREAMING = Family("streaming in cache", 1.25)
SOFTMAX = Family("softmax", 2.2)
POOLING = Family("pooling", 2.2)
DEPTHWISE = Family("depthwise", 3.0)
CONV = Family("conv2d", 1.0)
LINEAR = Family("linear", None)
TRANSPOSE = Family("transpose", None)
HALF = Family("half precision", None)

# Parts of SOFTMAX and NARROW that also have to meet a goal on their own.
LONG_SOFTMAX = Family("softmax on long rows", 1.3)
NARROW_BROADCAST = Family("narrow broadcast", 3.0)
LONG_ROW_LENGTH = 256

# Device mode. Here a family's goal is over dpnp, on the same SYCL device.
DEVICE_TINY = Family("tiny calls", 5.0)
DEVICE_MOVEMENT = Family("movement", None)
DEVICE_ELEMENTWISE = Family("elementwise", None)
DEVICE_POOLING = Family("pooling", None)
DEVICE_SOFTMAX = Family("softmax", None)
DEVICE_DEPTHWISE = Family("depthwise", None)
OVER_DPNP = 2.0
OVER_CUDA_PEERS = 1.5  # On large workloads.

# Shares of the device's copy bandwidth.
COPY_SHARE = 0.7
COPY_SHARE_FAMILIES = (DEVICE_MOVEMENT, DEVICE_ELEMENTWISE, DEVICE_POOLING)
GPU_STREAMING_SHARE = 0.85
GPU_STREAMING_OPS = ("concat", "tile", "fill", "add", "add_n", "relu")
GPU_WINDOW_SHARE = 0.7  # For softmax, pooling and 3x3 depthwise.
