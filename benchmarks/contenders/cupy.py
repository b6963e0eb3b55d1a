"""CuPy, on the first CUDA device."""

from collections.abc import Iterator

import cupy

from benchmarks.contenders import Case
from benchmarks.contenders.idioms import numpy_like_cases
from benchmarks.workload import Arrays, Workload


def device_cases(device: str, w: Workload, xs: Arrays) -> Iterator[Case]:
    yield from numpy_like_cases(cupy, w, xs, cupy.cuda.Device().synchronize)
