"""Measures one network in each library, a round of new processes at a time."""

import contextlib
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks import goals, runner
from benchmarks.networks.worker import Loaded
from benchmarks.process import Worker, WorkerError
from benchmarks.timing import Row

TURNS = 7
SLICE_SECONDS = 0.1


class Figures(NamedTuple):
    run_ms: float
    load_ms: float
    peak_mib: float
    import_mib: float  # The peak before the load.
    error: float  # The largest difference from the peer's logits, over the largest of those.
    noise: float  # How many cores other processes used during the turns.


def ask(worker: Worker, *request: object) -> Any:
    worker.send(*request)
    try:
        return worker.receive()
    except WorkerError as error:
        raise WorkerError(f"{worker.contender}: {error}") from None


def checked_error(got: Loaded, want: Loaded) -> float:
    expected = np.array(want["logits"])
    error = float(np.abs(got["logits"] - expected).max() / np.abs(expected).max())
    if not error <= goals.NETWORK_TOLERANCE:
        raise WorkerError(f"the logits differ by {error:.2g} of the largest")
    return error


def one_round(folder: Path, contenders: list[str], device: str, threads: int) -> list[Figures]:
    with contextlib.ExitStack() as stack:
        workers = [Worker(c, device, "benchmarks.networks.worker", threads) for c in contenders]
        for worker in workers:
            stack.callback(worker.close)
        imports = [ask(worker, "peak_mib") for worker in workers]
        loads: list[Loaded] = [ask(worker, "load", str(folder)) for worker in workers]
        errors = [checked_error(load, loads[0]) for load in loads]

        row: Row = {}
        entrants = [runner.Entrant(worker, 0, "", worker.contender) for worker in workers]
        runner.compete(workers, entrants, TURNS, SLICE_SECONDS, row)
        figures = []
        for worker, import_mib, load, error in zip(workers, imports, loads, errors, strict=True):
            result = row[worker.contender]
            if "error" in result:
                raise WorkerError(f"{worker.contender}: {result['error']}")
            times_ms = result["us"] / 1e3, load["seconds"] * 1e3
            peak_mib = ask(worker, "peak_mib")
            figures.append(Figures(*times_ms, peak_mib, import_mib, error, result["noise"]))
        return figures


def measure(
    folder: Path, peer: str, device: str, threads: int, rounds: int
) -> tuple[Figures, Figures, float]:
    """The peer's figures, opkiln's, and the ratio of their times, each a median over the rounds."""
    pairs = [one_round(folder, [peer, "opkiln"], device, threads) for _ in range(rounds)]
    theirs, ours = (Figures(*medians) for medians in np.median(pairs, axis=0).tolist())
    # Only times from one round have met the same changes in the machine's speed.
    return theirs, ours, median(a.run_ms / b.run_ms for a, b in pairs)
