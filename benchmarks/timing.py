"""Times one call, and notices when other processes disturb it."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from benchmarks.contenders import Case

NOISY_CORES = 0.2


class Result(TypedDict, total=False):
    """Either an error or the other three."""

    us: float
    variant: str
    noise: float  # How many cores other processes used meanwhile.
    error: str


Row = dict[str, Result]  # By contender.
Table = dict[str, Row]  # By workload.


def best(*results: Result) -> Result:
    """The fastest result, unless one is an error, which must not be hidden."""
    return min(results, key=lambda result: result.get("us", 0))


def time_us(run: Callable[[], Any], seconds: float) -> float:
    """Median time per call, over batches of about 1 ms, after a warm-up."""

    def sample(calls: int, duration: float, at_least: int) -> float:
        times: list[float] = []
        end = time.perf_counter() + duration
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            for _ in range(calls):
                run()
            times.append((time.perf_counter() - start) / calls)
        return statistics.median(times)

    calls_per_batch = max(1, int(1e-3 / sample(1, seconds / 4, 2)))
    return 1e6 * sample(calls_per_batch, seconds, 5)


def others_cpu_seconds() -> float:
    """CPU time used so far by everything but this process (Linux; elsewhere 0)."""
    stat = Path("/proc/stat")
    if not stat.exists():
        return 0.0
    idle, iowait = map(int, stat.read_text().split()[4:6])
    idle_seconds = (idle + iowait) / os.sysconf("SC_CLK_TCK")
    return time.perf_counter() * (os.cpu_count() or 1) - idle_seconds - time.process_time()


def measure(case: Case, seconds: float) -> Result:
    """Time `case`. A noisy timing is retried once."""
    for _ in range(2):
        start, others = time.perf_counter(), others_cpu_seconds()
        us = time_us(case.run, seconds)
        noise = (others_cpu_seconds() - others) / (time.perf_counter() - start)
        if noise < NOISY_CORES:
            break
    return {"us": round(us, 3), "variant": case.variant, "noise": round(max(noise, 0), 2)}
