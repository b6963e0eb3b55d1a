"""The kernels that may keep some values in memory, and why. Every other must use none."""

import dataclasses
import re

from vendors import AMD, INTEL, NVIDIA, Vendor


@dataclasses.dataclass(frozen=True)
class Allowance:
    vendor: Vendor
    kernels: str  # A pattern for whole names. Each kernel that it matches must need scratch.
    most_bytes: int  # For one item.

    def covers(self, vendor, kernel):
        return vendor is self.vendor and re.fullmatch(self.kernels, kernel) is not None


ALLOWED = [
    # The vendors' own functions use it, presumably to reduce a huge angle.
    Allowance(NVIDIA, r"map<float64 x 4> (Sin|Cos|Tan)", 64),
    Allowance(AMD, r"map<float64 x 4> Tan", 16),
    # Intel's compiler gives an item at most 512 bytes of registers. These hold a tile of sums, or
    # a long formula's terms, whose size was chosen for 32-bit values.
    Allowance(INTEL, r"attention<float64 .*", 384),
    Allowance(INTEL, r"depthwise_tiles<float64 x (1>.*|1, 64-bit indices> 2)", 128),
    Allowance(INTEL, r"depthwise_tiles<float64 x 4> .", 1024),
    Allowance(INTEL, r"(conv|reduce)<float64 x 4>", 96),
    Allowance(INTEL, r"matmul<(uint64|float64) x 1, 64-bit indices>", 64),
    Allowance(INTEL, r"map<float64 x 4> GeluTanh", 96),
    # A vector of 16 bytes is loaded at once, which is worth a small spill.
    Allowance(INTEL, r"add_n<uint8 x 16>", 48),
    # The price of the padding in AxisParams, which spares Mesa a copy of all the arguments.
    Allowance(INTEL, r"conv<(float16|bfloat16|float32) x 1>", 12),
]
