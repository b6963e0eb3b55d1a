"""Times one call for a short slice, and notices when other processes disturb it."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

NOISY_CORES = 0.2
BATCH_SECONDS = 1e-3
WARM_UP_SHARE = 0.2
PARK_POLL_SECONDS = 0.005
PARK_POLLS = 20


class Result(TypedDict, total=False):
    """Either an error or the other three."""

    us: float
    variant: str
    noise: float  # How many cores other processes used meanwhile.
    error: str


Row = dict[str, Result]  # By contender.
Table = dict[str, Row]  # By workload.


def time_us(run: Callable[[], Any], seconds: float) -> float:
    """Median time per call, over batches of about 1 ms, after a warm-up."""

    def sample(calls: int, duration: float) -> float:
        times: list[float] = []
        end = time.perf_counter() + duration
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            for _ in range(calls):
                run()
            times.append((time.perf_counter() - start) / calls)
        return statistics.median(times)

    calls_per_batch = max(1, int(BATCH_SECONDS / sample(1, WARM_UP_SHARE * seconds)))
    return 1e6 * sample(calls_per_batch, (1 - WARM_UP_SHARE) * seconds)


def let_threads_park() -> None:
    """Sleep until this process's thread pools stop spinning, or patience runs out."""
    for _ in range(PARK_POLLS):
        before = time.process_time()
        time.sleep(PARK_POLL_SECONDS)
        if time.process_time() - before < NOISY_CORES * PARK_POLL_SECONDS:
            return


def others_cpu_seconds() -> float:
    """CPU time used so far by everything but this process, give or take a constant."""
    idle, iowait = map(int, Path("/proc/stat").read_text().split()[4:6])
    idle_seconds = (idle + iowait) / os.sysconf("SC_CLK_TCK")
    return time.perf_counter() * (os.cpu_count() or 1) - idle_seconds - time.process_time()
