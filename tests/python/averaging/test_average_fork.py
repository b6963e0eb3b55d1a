"""A child that is forked while a RunningAverage is in use gets one that works and is whole."""

import pytest

from support.processes import output_of

PRELUDE = """
import os, pickle, signal, threading, time, traceback
import numpy as np, opkiln as ok
from opkiln import _average_sums

def item(value):
    return {key: np.full(3, float(value)) for key in "ab"}

def mean_of(value):
    mean = ok.RunningAverage()
    mean.add(item(value))
    return mean

def value_of(mean):
    (value,) = {x for entry in mean.result().values() for x in entry.tolist()}
    return value

def after_first_entry(method, action):
    "Run `action` once, when `method` is done with one of the two entries."
    original = getattr(_average_sums._FloatSum, method)
    def patched(*args):
        setattr(_average_sums._FloatSum, method, original)
        result = original(*args)
        action()
        return result
    setattr(_average_sums._FloatSum, method, patched)

def in_child(check):
    pid = os.fork()
    if pid == 0:
        try:
            signal.alarm(20)  # Turns a hang into a failure.
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.mark.parametrize(
    ("call", "method", "value"),
    [
        ("mean.add(item(6))", "add", 4),
        ("mean.merge(other)", "add", 4),
        ("other.merge(mean)", "add", 2),
        ("mean.merge(mean)", "add", 2),
        ("mean.result()", "mean", 2),
        ("pickle.dumps(mean)", "copy", 2),
    ],
)
def test_a_fork_while_another_thread_is_inside_a_call(call, method, value):
    code = f"""
        mean, other, inside = mean_of(2), mean_of(6), threading.Event()
        after_first_entry({method!r}, lambda: (inside.set(), time.sleep(0.3)))
        thread = threading.Thread(target=lambda: {call})
        thread.start()
        inside.wait()

        def check():
            assert value_of(mean) == value_of(pickle.loads(pickle.dumps(mean))) == {value}
            user = threading.Thread(target=lambda: (mean.add(item({value})), other.merge(mean)))
            user.start(), user.join()
            in_child(lambda: value_of(other))
            assert value_of(mean) == {value}

        in_child(check)
        thread.join()
        check()
        print("done")
    """
    assert output_of(code, imports=PRELUDE) == "done"


def test_a_fork_from_inside_an_add_goes_on_in_both_processes():
    # As a signal handler's would, while a merge holds one average and waits for the other.
    code = """
        first, second = mean_of(2), mean_of(2)
        for mean, other in [(first, second), (second, first)]:
            merger, pids = threading.Thread(target=other.merge, args=[mean]), []
            after_first_entry(
                "add", lambda: (merger.start(), time.sleep(0.1), pids.append(os.fork()))
            )
            mean.add(item(2))
            if pids == [0]:
                signal.alarm(20)
                os._exit(not value_of(mean) == value_of(other) == 2)
            merger.join()
            print(os.waitpid(pids[0], 0)[1], value_of(other), flush=True)
    """
    assert output_of(code, imports=PRELUDE).split() == ["0", "2.0"] * 2


def test_threads_may_fork_while_others_add_and_merge():
    code = """
        import concurrent.futures, sys
        sys.setswitchinterval(1e-5)
        a, b, done = mean_of(2), mean_of(2), threading.Event()

        def work(mean, other):
            while not done.is_set():
                mean.add(item(2))
                mean_of(2).merge(other)
                mean.merge(mean_of(2))

        def check():
            a.merge(b)
            assert value_of(a) == value_of(b) == 2

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            workers = [pool.submit(work, a, b), pool.submit(work, b, a)]
            try:
                list(pool.map(in_child, [check] * 20))
            finally:
                done.set()
        print([worker.result() for worker in workers])
    """
    assert output_of(code, imports=PRELUDE) == "[None, None]"
