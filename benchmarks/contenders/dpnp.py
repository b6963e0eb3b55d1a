"""dpnp, on the SYCL device under test."""

from collections.abc import Iterator

import opkiln as ok
from benchmarks.contenders import Case
from benchmarks.contenders.idioms import numpy_like_cases
from benchmarks.workload import Arrays, Workload


def device_cases(device: str, w: Workload, xs: Arrays) -> Iterator[Case]:
    probe = ok.asarray([0], device=device)
    import dpnp  # Only now has opkiln registered the runtime.

    queue = dpnp.from_dlpack(probe).sycl_queue
    yield from numpy_like_cases(dpnp, w, xs, queue.wait, sycl_queue=queue)
