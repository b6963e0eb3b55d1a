"""The process that checks and times one library. See `benchmarks.worker`."""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import worker
from benchmarks.contenders import Case, limit
from benchmarks.general.libraries import names_of
from benchmarks.general.workloads import SETS, Workload
from benchmarks.workload import Arrays


def call_of(library: str, w: Workload, xs: Arrays) -> Callable[[], Any] | None:
    """Return the timed call, or None if the library has no way to do the workload."""
    if library == "numexpr":
        import numexpr

        operands = dict(zip("abcd", xs, strict=False))
        return partial(numexpr.evaluate, w.numexpr, operands) if w.numexpr else None
    if library == "numpy" and (w.family == "resize" or "gelu" in w.name):
        return None
    if library == "opencv" and w.family != "resize":
        return None
    names = names_of(library)
    fn, arrays = partial(w.fn, names), [names.put(x) for x in xs]
    if library == "jax":
        jitted = names.jit(fn)
        return lambda: jitted(*arrays).block_until_ready()
    return partial(names.compile(fn) if (library, w.family) == ("opkiln", "fused") else fn, *arrays)


class Session(worker.Session):
    def __init__(self, library: str) -> None:
        self.library = library

    def prepare(self, path: str) -> list[tuple[str, bool]]:
        with Path(path).open("rb") as file:
            set_name, index, expected, moved_bytes = pickle.load(file)
        w = SETS[set_name][index]
        self.cases, self.last_run = [], 0
        if self.library == "limit":
            work: Any = SimpleNamespace(
                op=w.name, dtype="float32", moved_bytes=moved_bytes, multiply_adds=w.multiply_adds
            )
            self.cases = list(limit.cases(work, []))
        elif (call := call_of(self.library, w, w.arrays())) is not None:
            error = np.abs(np.asarray(call()) - expected).max() / np.abs(expected).max()
            # OpenCV antialiases with another filter.
            if not error <= w.tolerance and self.library != "opencv":
                raise ValueError(f"wrong values, off by {error:.2g} of the largest")
            self.cases = [Case(call)]
        return [(case.variant, case.is_copy) for case in self.cases]


if __name__ == "__main__":
    np.empty(31 << 20, np.uint8)  # As benchmarks.worker does.
    worker.serve(lambda: Session(sys.argv[1]))
