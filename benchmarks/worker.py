"""The process that checks and times one contender.

Its arguments are the contender, the seconds per case and the workloads' names. It prints one line
of JSON, `[workload, result]`, for each workload that the contender can do.
"""

import json
import sys

import numpy as np

from benchmarks import contenders
from benchmarks.checking import check, reference
from benchmarks.sets import SETS
from benchmarks.timing import Result, best, measure
from benchmarks.workload import Workload


def measure_cases(contender: contenders.Contender, w: Workload, seconds: float) -> list[Result]:
    xs = w.inputs()
    expected = reference(w, xs)
    results = []
    try:
        for case in contender(w, xs):
            check(w, case.export(case.run()), expected)
            results.append(measure(case, seconds))
            del case  # Stops its thread pool.
    except Exception as error:  # One failure must not cost the rest of the run.
        return [{"error": f"{type(error).__name__}: {error}"[:200]}]
    return results


def main() -> None:
    contender_name, seconds, *workload_names = sys.argv[1:]
    workloads = {w.name: w for members in SETS.values() for w in members}
    # Raise glibc's moving mmap threshold to its ceiling, as in any long-lived process. Otherwise
    # whether an output pays page faults depends on which workloads ran before it.
    np.empty(31 << 20, np.uint8)
    contender = contenders.load(contender_name)
    for name in workload_names:
        if results := measure_cases(contender, workloads[name], float(seconds)):
            print(json.dumps([name, best(*results)]), flush=True)


if __name__ == "__main__":
    main()
