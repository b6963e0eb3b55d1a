"""The process in which one engine loads and runs one model.

It speaks as `benchmarks.worker` does. Arrays come and go in .npz files.
"""

import os
import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import time_us
from benchmarks.worker import serve
from benchmarks.zoo.engines import LOADERS, Runner


class Session:
    def __init__(self, engine: str, device: str) -> None:
        self.loader = LOADERS[engine](device, int(os.environ["OMP_NUM_THREADS"]))
        self.run: Runner | None = None

    def call(self, model: str, inputs: list[str], outputs: str) -> list[float]:
        """Return the seconds that each file of inputs takes, and save the last one's outputs.

        The very first call loads the model too.
        """
        seconds = []
        for path in inputs:
            self.feed = dict(np.load(path))
            start = time.perf_counter()
            self.run = self.run or self.loader(Path(model))
            results = self.run(self.feed)
            seconds.append(time.perf_counter() - start)
        np.savez(outputs, *results)
        return seconds

    def time(self, index: int, seconds: float) -> float:
        """Repeat the last call."""
        assert self.run
        return time_us(partial(self.run, self.feed), seconds)

    def peak_mib(self) -> float:
        # getrusage() would count the parent's memory at the fork.
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kib) / 1024


if __name__ == "__main__":
    serve(lambda: Session(*sys.argv[1:]))
