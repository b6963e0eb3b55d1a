"""Threads and processes: the thread count, concurrent callers, fork and exit."""

import concurrent.futures

import numpy as np
import pytest

import opkiln as ok
from support import dtypes
from support.calls import samples
from support.checks import assert_result, raises_from
from support.processes import output_of, run_python


@pytest.mark.parametrize("dtype", ["u1", "f2", dtypes.BFLOAT16, "f4", "f8", "c16", "S3"], ids=str)
def test_results_do_not_depend_on_the_thread_count(isa, threads, dtype):
    for call in samples(dtype):
        ok.set_num_threads(1)
        expected = call.run()
        assert_result(expected, call.expected(), call)
        for count in (2, 3, 7):
            ok.set_num_threads(count)
            assert_result(call.run(), expected, (count, call))


def test_the_thread_count_can_be_read_back(threads):
    for count in (1, 5, np.int64(2)):
        ok.set_num_threads(count)
        assert ok.get_num_threads() == count


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (2**64, ValueError), (1.5, TypeError), ("2", TypeError)],
)
def test_an_unusable_thread_count_changes_nothing(threads, count, error):
    before = ok.get_num_threads()
    with raises_from("set_num_threads", error):
        ok.set_num_threads(count)
    assert ok.get_num_threads() == before


@pytest.mark.parametrize("meddle", [False, True], ids=["steady", "settings-changing"])
def test_ops_may_be_called_from_several_threads_at_once(threads, meddle):
    pairs = [(call, call.expected()) for call in samples("f4")]
    large = np.arange(1 << 20, dtype=np.float32)

    def work(seed):
        for index in np.random.default_rng(seed).permutation(len(pairs)):
            call, expected = pairs[index]
            assert_result(call.run(), expected, call)
            if index % 16 == 0:
                assert_result(ok.add_n([large, large]), 2 * large)
            if meddle and index % 8 == 0:
                ok.set_num_threads(1 + index % 5)
                ok.empty_cache()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def test_workers_start_only_when_a_job_needs_them():
    code = """
        import os
        def count():
            return len(os.listdir("/proc/self/task"))

        before = count()
        import opkiln as ok
        ok.set_num_threads(3)
        ok.add_n([np.ones(4)] * 2)
        print(count() - before)
        ok.add_n([np.ones(1 << 23)] * 2)
        print(count() - before)
    """
    assert output_of(code, imports="import numpy as np").split() == ["0", "2"]


FORKING = """
import os, signal, threading
import numpy as np, opkiln as ok

ok.set_num_threads(3)
x = np.arange(1 << 20, dtype=np.float32)

def works():
    return bool((ok.add_n([x, x]) == 2 * x).all())

def in_child(check):
    pid = os.fork()
    if pid == 0:
        signal.alarm(120)  # A child that hangs must not outlive the test.
        os._exit(0 if check() else 1)
    return os.waitpid(pid, 0)[1] == 0

def keep_working():
    while True:
        ok.add_n([x, x])
        ok.empty_cache()
"""


def test_a_threaded_op_works_in_a_child_a_grandchild_and_the_parent_again():
    code = "print(works(), in_child(lambda: works() and in_child(works)), works())"
    assert output_of(code, imports=FORKING) == "True True True"


def test_a_child_forked_in_the_middle_of_an_op_works():
    code = """
        threading.Thread(target=keep_working, daemon=True).start()
        print(all(in_child(works) for _ in range(25)))
    """
    assert output_of(code, imports=FORKING) == "True"


def test_a_forked_child_can_exit_normally():
    code = """
        works()
        pid = os.fork()
        if pid == 0:
            signal.alarm(120)
        else:
            print(os.waitpid(pid, 0)[1])
    """
    assert output_of(code, imports=FORKING) == "0"


@pytest.mark.parametrize("attempt", range(4))
def test_the_interpreter_exits_cleanly_while_daemon_threads_are_in_ops(attempt):
    code = """
        for _ in range(3):
            threading.Thread(target=keep_working, daemon=True).start()
        print(all(works() for _ in range(5)))
    """
    done = run_python(code, imports=FORKING)
    assert (done.stdout.strip(), done.stderr) == ("True", "")


def test_ops_work_in_an_exit_handler():
    code = "import atexit; works(); atexit.register(lambda: print(works()))"
    assert output_of(code, imports=FORKING) == "True"
