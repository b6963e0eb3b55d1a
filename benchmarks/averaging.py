"""Averages ResNet-18-shaped checkpoints beside PyTorch and NumPy: `python -m benchmarks.averaging`.

The contenders read the same memory, on 2 threads, and take turns; a time is the median over the
turns. Peak memory from a generator is measured in a fresh process for each count.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import opkiln as ok
from benchmarks.timing import let_threads_park

THREADS = 2
GOAL = 1.4
BASELINE = "PyTorch, in-place loop"

Checkpoint = dict[str, Any]


def convolutions() -> Iterator[tuple[int, int, int, int]]:
    yield 64, 3, 7, 7
    for before, width in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        yield width, before, 3, 3
        yield from [(width, width, 3, 3)] * 3
        if before != width:
            yield width, before, 1, 1


def checkpoint(seed: int) -> Checkpoint:
    """ResNet-18's 122 entries, of which 20 are integer counters."""
    rng = np.random.default_rng(seed)
    entries: Checkpoint = {}
    for i, shape in enumerate(convolutions()):
        entries[f"conv{i}.weight"] = rng.random(shape, np.float32)
        for name in ("weight", "bias", "running_mean", "running_var"):
            entries[f"bn{i}.{name}"] = rng.random(shape[0], np.float32)
        entries[f"bn{i}.num_batches_tracked"] = np.array(1000 + seed)
    entries["fc.weight"] = rng.random((1000, 512), np.float32)
    entries["fc.bias"] = rng.random(1000, np.float32)
    return entries


def with_pytorch(states: list[Checkpoint], weights: list[float]) -> Checkpoint:
    """An entry at a time, so that its sum stays in the cache."""
    total = sum(weights)
    shares = [weight / total for weight in weights]
    means = {}
    for key, first in states[0].items():
        mean = first * shares[0]
        for state, share in zip(states[1:], shares[1:], strict=True):
            mean.add_(state[key], alpha=share)
        means[key] = mean if first.is_floating_point() else mean.round().to(first.dtype)
    return means


def with_numpy(states: list[Checkpoint], weights: list[float]) -> Checkpoint:
    shares = np.array(weights, np.float32)
    return {key: np.average([state[key] for state in states], 0, shares) for key in states[0]}


def median_ms(jobs: dict[str, Callable[[], Checkpoint]], turns: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            let_threads_park()
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}


def print_times(count: int, turns: int) -> None:
    import torch  # Here, to keep it out of the processes that measure memory.

    torch.set_num_threads(THREADS)
    ok.set_num_threads(THREADS)
    arrays = [checkpoint(seed) for seed in range(count)]
    tensors = [{key: torch.from_numpy(x) for key, x in state.items()} for state in arrays]
    weights = [100.0 + seed for seed in range(count)]
    jobs: dict[str, Callable[[], Checkpoint]] = {
        "opkiln, list of NumPy dicts": lambda: ok.average(arrays, weights=weights),
        "opkiln, list of PyTorch dicts": lambda: ok.average(tensors, weights=weights),
        "opkiln, iterator of NumPy dicts": lambda: ok.average(iter(arrays), weights=weights),
        BASELINE: lambda: with_pytorch(tensors, weights),
        "numpy.average": lambda: with_numpy(arrays, weights),
    }
    expected = with_numpy(arrays, weights)
    for name, job in jobs.items():
        for key, x in job().items():
            rounding = 0.51 if key.endswith("tracked") else 0
            np.testing.assert_allclose(x, expected[key], 1e-5, rounding, err_msg=name)

    times = median_ms(jobs, turns)
    print(f"{count} checkpoints in memory; the goal for a list is {GOAL}x the PyTorch loop")
    for name, ms in times.items():
        print(f"  {name:34}{ms:8.1f} ms{times[BASELINE] / ms:7.2f}x")


def peak_mib(count: int) -> float:
    ok.average(checkpoint(seed) for seed in range(count))
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=32, help="checkpoints in memory")
    parser.add_argument("--turns", type=int, default=11)
    options = parser.parse_args()
    print_times(options.count, options.turns)

    size_mib = sum(x.nbytes for x in checkpoint(0).values()) / 2**20
    print(f"Peak memory of the process, from a generator of {size_mib:.0f} MiB checkpoints")
    for count in (options.count, 10 * options.count):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"  {count:4} checkpoints{pool.apply(peak_mib, [count]):26.0f} MiB")


if __name__ == "__main__":
    main()
