"""The kernels that may keep some values in memory, and why. Every other must use none."""

import dataclasses
import re

from vendors import INTEL, NVIDIA, Vendor


@dataclasses.dataclass(frozen=True)
class Allowance:
    vendor: Vendor
    kernels: str  # A pattern for whole names. Each kernel that it matches must need scratch.
    most_bytes: int  # For one item.

    def covers(self, vendor, kernel):
        return vendor is self.vendor and re.fullmatch(self.kernels, kernel) is not None


ALLOWED = [
    # The vendor's own function reduces a huge angle in an array.
    Allowance(NVIDIA, r"map<float64 x 4> (Sin|Cos|Tan)", 64),
    # Intel's compiler gives an item at most 512 bytes of registers. These hold a tile of sums, or
    # a long formula's terms, whose size was chosen for 32-bit values.
    Allowance(INTEL, r"attention<float64 .*", 384),
    Allowance(INTEL, r"depthwise_tiles<float64 x (1>.*|1, 64-bit indices> 2)", 128),
    Allowance(INTEL, r"depthwise_tiles<float64 x 4> .", 1024),
    Allowance(INTEL, r"(conv|reduce)<float64 x 4>", 96),
    Allowance(INTEL, r"matmul<(uint64|float64) x 1, 64-bit indices>", 64),
    Allowance(INTEL, r"map<float64 x 4> GeluTanh", 96),
    # Vectors of 16 bytes. They cost about one vector of scratch, and are loaded at once.
    Allowance(INTEL, r"map<u?int8 x 16> Add|add_n<uint8 x 16>", 48),
]
