"""The hardware's limit: a copy of a workload's bytes or, if slower, its multiply-adds alone."""

import ctypes
import functools
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import THREADS, Case
from benchmarks.workload import Arrays, Workload

MULTIPLY_ADD, *COPIES = range(4)  # The jobs of limit.c.
# Enough work for about 5 ms, beside which starting the threads does not count.
BYTES_A_RUN = 200e6
MULTIPLY_ADDS_A_RUN = 500e6


@functools.cache
def kernel() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "limit.so")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-pthread"]
        subprocess.run(
            ["cc", *flags, Path(__file__).parents[1] / "limit.c", "-o", library], check=True
        )
        run = ctypes.CDLL(str(library)).run
    run.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 4
    return run


def seconds_of(case: Case) -> float:
    return min(timeit.repeat(case.run, number=1, repeat=3)) / case.repeats


def cases(w: Workload, xs: Arrays) -> Iterator[Case]:
    if w.op == "reshape":  # It moves nothing.
        return
    size = w.moved_bytes // 2
    pitch = (size // 64 + THREADS) * 64 + 2048  # Not in the same cache sets.
    memory = np.ones(2 * pitch + 64, np.uint8)
    memory = memory[-memory.ctypes.data % 64 :]

    def case(variant: str, job: int, amount: int, budget: float) -> Case:
        repeats = int(budget / max(amount, 1024)) + 1
        pointers = memory.ctypes, memory[pitch:].ctypes
        run = functools.partial(kernel(), *pointers, job, amount, repeats, THREADS)
        return Case(run, variant=variant, is_copy=True, repeats=repeats)

    bounds = [min((case("copy", job, size, BYTES_A_RUN) for job in COPIES), key=seconds_of)]
    if w.multiply_adds:
        in_float32 = w.multiply_adds * (2 if w.dtype == "float64" else 1)
        bounds.append(case("FMA", MULTIPLY_ADD, in_float32, MULTIPLY_ADDS_A_RUN))
    yield max(bounds, key=seconds_of)
