"""Settings that come from the environment, applied once at import."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Mapping

from opkiln import _core, _threadpoolctl

_MAX_CACHE_MB = 2**40


def _read_words(path: str) -> list[str]:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read().split()
    except OSError:
        return []


def _cgroup_quotas(root: str) -> Iterator[float]:
    """Yield the CPU quota of this process's control group and of each one above it."""
    for line in _read_words(os.path.join(root, "proc/self/cgroup")):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = os.path.join(root, "sys/fs/cgroup", "cpu" if controllers else "")
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = os.path.join(mount, *parts[:depth])
            words = [word for name in files for word in _read_words(os.path.join(folder, name))]
            if len(words) == 2 and all(word.isdecimal() and int(word) > 0 for word in words):
                yield int(words[0]) / int(words[1])


def _number(text: str, least: int) -> int | None:
    try:
        return int(text) if int(text) >= least else None
    except ValueError:
        return None


def _own_number(environ: Mapping[str, str], name: str, least: int) -> int | None:
    text = environ.get(name, "")
    number = _number(text, least)
    if text and number is None:
        message = f"opkiln: ignoring {name}={text!r}; it must be an integer, at least {least}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return number


def default_threads(environ: Mapping[str, str], root: str, cpus: int) -> int:
    threads = (
        _own_number(environ, "OPKILN_NUM_THREADS", 1)
        or _number(environ.get("OMP_NUM_THREADS", "").split(",")[0], 1)
        or math.ceil(min([cpus, *_cgroup_quotas(root)]))
    )
    return min(threads, _threadpoolctl.MAX_THREADS)


def apply() -> None:
    _core.set_num_threads(default_threads(os.environ, "/", len(os.sched_getaffinity(0))))
    megabytes = _own_number(os.environ, "OPKILN_CACHE_MB", 0)
    if megabytes is not None:
        _core.set_cache_limit(min(megabytes, _MAX_CACHE_MB) << 20)
    isa = os.environ.get("OPKILN_ISA", "")
    if isa:
        supported = _core.supported_isas()
        if isa.lower() not in supported:
            raise ValueError(
                f"opkiln: OPKILN_ISA is {isa!r}; this processor runs {', '.join(supported)}"
            )
        _core.set_isa(isa.lower())
    _threadpoolctl.announce()
