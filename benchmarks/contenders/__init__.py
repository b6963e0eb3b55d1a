"""The libraries under test, one module each.

A contender is a generator that yields one `Case` per way of doing a workload (the fastest counts),
and nothing for a workload that it cannot do. To add one, write it and list it in `CONTENDERS`.
"""

import importlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.workload import Arrays, Workload

THREADS = int(os.environ.get("BENCHMARK_THREADS", "2"))

# Name: (module, generator). A module is imported on demand, so a process holds only one library.
CONTENDERS = {
    "opkiln": ("opkiln", "cases"),
    "numpy": ("numpy", "cases"),
    "torch": ("torch", "cases"),
    "tensorflow": ("tensorflow", "cases"),
    "jax": ("jax", "cases"),
    "ort": ("ort", "cases"),
    "litert": ("litert", "cases"),
    "limit": ("limit", "cases"),
    "ort_packed": ("ort", "packed_cases"),
    "litert_packed": ("litert", "packed_cases"),
    "litert_kernel": ("litert", "kernel_cases"),
}
# Ratios are against these. The rest are yardsticks, which do less work in a call.
PEERS = ("numpy", "torch", "tensorflow", "jax", "ort", "litert")

# Modules with `device_cases`, a contender that takes the device's id first.
CUDA_PEERS = ("torch", "cupy")
DEVICE_CONTENDERS = ("dpnp", *CUDA_PEERS, "opkiln")


@dataclass
class Case:
    run: Callable[[], Any]  # The timed call.
    export: Callable[[Any], Any] = lambda y: y  # Untimed: its result in the workload's layout.
    variant: str = ""
    is_copy: bool = False  # Not the workload, but a plain copy that moves as many bytes.
    repeats: int = 1  # How many times one run does the work.


Contender = Callable[[Workload, Arrays], Iterator[Case]]


def load(name: str, device: str | None = None) -> Contender:
    if device is not None:
        return partial(importlib.import_module(f"{__name__}.{name}").device_cases, device)
    module, generator = CONTENDERS[name]
    contender: Contender = getattr(importlib.import_module(f"{__name__}.{module}"), generator)
    return contender
