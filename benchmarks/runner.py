"""Has the contenders take turns at each workload, in short slices, and gathers the results.

A shared machine changes speed from second to second. Turns put every contender through the same
changes, so that the ratio of two medians holds even where neither time does.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.checking import reference
from benchmarks.contenders import PEERS, THREADS
from benchmarks.process import Worker, WorkerError
from benchmarks.timing import Row, Table, others_cpu_seconds
from benchmarks.workload import Workload

SLICE_SECONDS = 0.024
# A peer's case this many times slower than the fastest peer's, twice, takes no more turns.
HOPELESS = 3


@dataclass
class Entrant:
    """One case of one contender."""

    worker: Worker
    index: int
    variant: str
    column: str
    times_us: list[float] = field(default_factory=list)


def write_job(w: Workload, path: Path) -> None:
    xs = w.inputs()
    with path.open("wb") as file:
        pickle.dump((w, xs, reference(w, xs)), file, pickle.HIGHEST_PROTOCOL)


def prepare(workers: list[Worker], job: Path, row: Row) -> list[Entrant]:
    """Every case that gives the right result. Errors go into `row`."""
    entrants = []
    for start in range(0, len(workers), THREADS):  # Untimed, so one to a core.
        batch = workers[start : start + THREADS]
        for worker in batch:
            worker.send("prepare", str(job))
        for worker in batch:
            try:
                for index, (variant, is_copy) in enumerate(worker.receive()):
                    column = worker.contender + (
                        "_copy" if is_copy and worker.contender != "limit" else ""
                    )
                    entrants.append(Entrant(worker, index, variant, column))
            except WorkerError as error:
                row[worker.contender] = {"error": str(error)}
    return entrants


def is_hopeless(entrant: Entrant, entrants: list[Entrant]) -> bool:
    if entrant.column not in PEERS or len(entrant.times_us) < 2:
        return False
    fastest = min(median(e.times_us) for e in entrants if e.column in PEERS and e.times_us)
    return min(entrant.times_us) > HOPELESS * fastest


def take_turns(entrants: list[Entrant], turns: int, seconds: float, row: Row) -> None:
    for turn in range(turns):
        first = turn % max(len(entrants), 1)
        for entrant in entrants[first:] + entrants[:first]:
            worker = entrant.worker
            if worker.contender in row or is_hopeless(entrant, entrants):
                continue
            worker.send("time", entrant.index, seconds)
            try:
                entrant.times_us.append(worker.receive())
            except WorkerError as error:
                row[worker.contender] = {"error": str(error)}


def compete(
    workers: list[Worker], entrants: list[Entrant], turns: int, seconds: float, row: Row
) -> None:
    """Put each column's best time, or its error, into `row`."""

    def strangers_cpu_seconds() -> float:
        return others_cpu_seconds() - sum(worker.cpu_seconds for worker in workers)

    start, before = time.perf_counter(), strangers_cpu_seconds()
    take_turns(entrants, turns, seconds, row)
    noise = round(max(strangers_cpu_seconds() - before, 0) / (time.perf_counter() - start), 2)
    sound = [e for e in entrants if e.worker.contender not in row]
    for entrant in sorted(sound, key=lambda e: median(e.times_us)):
        us = round(median(entrant.times_us), 3)
        row.setdefault(entrant.column, {"us": us, "variant": entrant.variant, "noise": noise})


def confine_to_cores(count: int) -> None:
    """This process and its workers. JAX sizes its pool from this."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


@contextlib.contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, [min(os.sched_getaffinity(0))])
            yield
        finally:
            spinner.kill()


def run(
    contenders: list[str],
    workloads: list[Workload],
    seconds: float,
    rounds: int,
    device: str | None = None,
) -> Table:
    """Each cell holds its fastest case's median over the turns, which last `seconds` a round."""
    if device is None:
        confine_to_cores(THREADS)
    turns = max(1, round(seconds / SLICE_SECONDS))
    table: Table = {}
    with contextlib.ExitStack() as stack:
        job = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.pickle")
        workers = [stack.enter_context(contextlib.closing(Worker(c, device))) for c in contenders]
        for w in workloads:
            write_job(w, job)
            row = table[w.name] = {}
            compete(workers, prepare(workers, job, row), turns * rounds, seconds / turns, row)
            job.unlink()
            for contender, result in row.items():
                if "error" in result:
                    print(f"{contender} {w.name}: {result['error']}", file=sys.stderr)
    return table
