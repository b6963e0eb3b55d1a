"""Starts a worker process for each contender in turn, and gathers the results."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.contenders import THREADS
from benchmarks.timing import Result, Table, best
from benchmarks.workload import Workload

REPOSITORY = Path(__file__).parent.parent


def worker_environment(contender: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    return inherited | {
        "OMP_NUM_THREADS": str(THREADS),
        "TF_NUM_INTRAOP_THREADS": str(THREADS),
        # NumPy's BLAS pool spins after computing a reference; keep it off other contenders' cores.
        "OPENBLAS_NUM_THREADS": str(THREADS if contender == "numpy" else 1),
        "JAX_PLATFORMS": "cpu",
    }


def run_worker(contender: str, workloads: list[Workload], seconds: float) -> dict[str, Result]:
    names = [w.name for w in workloads]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.worker", contender, str(seconds), *names],
        cwd=REPOSITORY,
        env=worker_environment(contender),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        print(f"{contender} exited with {done.returncode}:\n{done.stderr[-1000:]}", file=sys.stderr)
    return dict(map(json.loads, done.stdout.splitlines()))


def run(contenders: list[str], workloads: list[Workload], seconds: float, rounds: int) -> Table:
    """Each cell holds its best median over the rounds."""
    if hasattr(os, "sched_setaffinity"):  # JAX sizes its pool from this.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    table: Table = {w.name: {} for w in workloads}
    for contender in contenders * rounds:
        for name, result in run_worker(contender, workloads, seconds).items():
            table[name][contender] = best(table[name].get(contender, result), result)
            if "error" in result:
                print(f"{contender} {name}: {result['error']}", file=sys.stderr)
    return table
