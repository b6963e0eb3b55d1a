"""Threads, forks and failing calls leave nothing behind, while a thread changes an input list."""

import json
import sys

import numpy as np
import pytest

from support import memory
from support.processes import run

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def report():
    done = run([sys.executable, "-m", "support.soak"], env=memory.child_environment())
    return json.loads(done.stdout)


@pytest.mark.parametrize("measure", ["references", "files"])
def test_counts_stay_the_same(report, measure):
    counts = [holdings[measure] for holdings in report["rounds"]]
    assert counts == counts[:1] * len(counts)


# A round makes each call 300 times, so a leak of one object or one smallest block passes its limit.
# The report itself takes 7 objects and 2 KiB a round.
@pytest.mark.parametrize(
    ("measure", "limit"),
    [
        ("objects", 30),
        ("heap_bytes", 8 << 10),
        ("resident_bytes", 1 << 20),
        ("mapped_bytes", 1 << 20),
        ("threads", 0),
    ],
)
def test_memory_stays_flat(report, measure, limit):
    """A leak shows in every round. A thread's scratch or a program's workspace comes once."""
    if memory.IS_SANITIZED and measure in ("resident_bytes", "mapped_bytes"):
        pytest.skip("ASan holds on to freed memory")
    sizes = [holdings[measure] for holdings in report["rounds"]]
    assert np.median(np.diff(sizes)) <= limit, sizes


def test_ops_did_run_on_the_changing_list(report):
    assert report["calls_on_changing"] > 100
