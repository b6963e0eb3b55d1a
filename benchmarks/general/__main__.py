"""The command line: `python -m benchmarks.general`, from the repository's root."""

import argparse
import contextlib
import pickle
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import general, runner
from benchmarks.contenders import THREADS
from benchmarks.general.worker import call_of
from benchmarks.general.workloads import GOALS, SETS
from benchmarks.process import Worker
from benchmarks.timing import Row

PEERS = ("numpy", "torch", "jax", "numexpr")
COLUMNS = (*PEERS, "opencv", "limit", "opkiln")
TURNS = 5


def write_job(set_name: str, index: int, path: Path) -> None:
    """The expected result is NumPy's in float64, or else PyTorch's."""
    w = SETS[set_name][index]
    xs = w.arrays()
    wide = [x.astype(float) if x.dtype.kind == "f" or w.family == "resize" else x for x in xs]
    reference, plain = (call_of("numpy", w, v) or call_of("torch", w, v) for v in (wide, xs))
    assert reference and plain
    written = np.asarray(plain()).nbytes
    read = written if w.family == "gather" else sum(x.nbytes for x in xs)
    path.write_bytes(
        pickle.dumps((set_name, index, np.asarray(reference(), float), read + written))
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.general", description=general.__doc__)
    parser.add_argument("--set", choices=SETS, default="core")
    parser.add_argument("--only", default="", metavar="PATTERN", help="regex on family and name")
    args = parser.parse_args()

    runner.confine_to_cores(THREADS)
    ratios = defaultdict(list)
    print(f"{'microseconds':20}" + "".join(f"{column:>10}" for column in (*COLUMNS, "ratio")))
    with contextlib.ExitStack() as stack:
        job = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.pickle")
        workers = [Worker(column, None, "benchmarks.general.worker") for column in COLUMNS]
        for worker in workers:
            stack.callback(worker.close)
        for index, w in enumerate(SETS[args.set]):
            if not re.search(args.only, f"{w.family} {w.name}"):
                continue
            write_job(args.set, index, job)
            row: Row = {}
            runner.compete(
                workers, runner.prepare(workers, job, row), TURNS, runner.SLICE_SECONDS, row
            )
            times = {column: cell["us"] for column, cell in row.items() if "us" in cell}
            if "opkiln" not in times:
                raise SystemExit(f"{w.name}: {row['opkiln']['error']}")
            ratio = min(times[peer] for peer in PEERS if peer in times) / times["opkiln"]
            ratios[w.family].append(ratio)
            cells = (
                f"{times[c]:.1f}" if c in times else "failed" if c in row else "-" for c in COLUMNS
            )
            print(
                f"{w.name:20}" + "".join(f"{cell:>10}" for cell in cells) + f"{ratio:10.2f}",
                flush=True,
            )
    for family, found in ratios.items():
        print(f"{family}: {geometric_mean(found):.2f}x (goal {GOALS[family]})")


if __name__ == "__main__":
    main()
