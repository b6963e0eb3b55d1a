"""Times a job done with NumPy and with opkiln, and prints the two side by side."""

import statistics
import time
from collections.abc import Callable

SECONDS_PER_TIMING = 0.3
MIN_CALLS = 5


def median_ms(job: Callable[[], object]) -> float:
    job()  # The first call pays for page faults and for starting threads.
    times: list[float] = []
    end = time.perf_counter() + SECONDS_PER_TIMING
    while len(times) < MIN_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def print_header() -> None:
    print(f"{'':48}{'NumPy':>12}{'opkiln':>12}{'speed-up':>10}")


def print_speed_up(
    title: str, with_numpy: Callable[[], object], with_opkiln: Callable[[], object]
) -> None:
    numpy_ms, opkiln_ms = median_ms(with_numpy), median_ms(with_opkiln)
    print(f"{title:48}{numpy_ms:9.3f} ms{opkiln_ms:9.3f} ms{numpy_ms / opkiln_ms:9.1f}x")
