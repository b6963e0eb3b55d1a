"""dpnp. Its process is shown only the SYCL device under test."""

from collections.abc import Iterator

import dpctl
import dpnp

from benchmarks.contenders import Case
from benchmarks.contenders.idioms import numpy_like_cases
from benchmarks.workload import Arrays, Workload


def device_cases(device: str, w: Workload, xs: Arrays) -> Iterator[Case]:
    queue = dpctl.SyclQueue()
    yield from numpy_like_cases(dpnp, w, xs, queue.wait, sycl_queue=queue)
