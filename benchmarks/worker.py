"""The process that checks and times one contender, for as long as the runner needs it.

Its arguments are the contender and, in device mode, the device. Each line of its input is a
request in JSON, `[method of Session, arguments...]`, which it answers with one line of JSON.
"""

import ctypes
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import contenders
from benchmarks.checking import check
from benchmarks.timing import let_threads_park, time_us

PR_SET_PDEATHSIG = 1


class Session:
    """One workload's cases, kept between turns."""

    def __init__(self, contender: contenders.Contender) -> None:
        self.contender = contender
        self.cases: list[contenders.Case] = []
        self.last_run = 0

    def prepare(self, path: str) -> list[tuple[str, bool]]:
        """Make and check the cases of a pickled job. Gives each one's `variant` and `is_copy`."""
        self.cases = []
        with Path(path).open("rb") as file:
            w, xs, expected = pickle.load(file)
        self.cases = list(self.contender(w, w.laid_out(xs)))
        for case in self.cases:
            result = case.run()
            if not case.is_copy:
                check(w, case.export(result), expected)
        self.last_run = len(self.cases) - 1
        return [(case.variant, case.is_copy) for case in self.cases]

    def time(self, index: int, seconds: float) -> float:
        if index != self.last_run:  # Each case may have a thread pool of its own.
            let_threads_park()
        self.last_run = index
        return time_us(self.cases[index].run, seconds) / self.cases[index].repeats


def serve(make_session: Callable[[], object]) -> None:
    """Answer requests with the session's methods, until the input closes."""
    # A stopped process would never notice that its input has closed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    session = make_session()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        answer: dict[str, Any]
        try:
            answer = {"value": getattr(session, method)(*arguments)}
        except Exception as error:  # One failure must not cost the rest of the run.
            answer = {"error": f"{type(error).__name__}: {error}"[:200]}
        print(json.dumps(answer | {"cpu_seconds": time.process_time()}), file=answers, flush=True)


def main() -> None:
    # Raise glibc's moving mmap threshold to its ceiling, as in any long-lived process. Otherwise
    # whether an output pays page faults depends on which workloads ran before it.
    np.empty(31 << 20, np.uint8)
    serve(lambda: Session(contenders.load(*sys.argv[1:])))


if __name__ == "__main__":
    main()
