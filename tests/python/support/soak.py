"""Threads, forks and failing calls, all at once: `python -m support.soak`.

The work comes in equal rounds. The output is JSON: what the process holds after each.
"""

import concurrent.futures
import gc
import itertools
import json
import os
import signal
import sys
import threading
import time
import traceback
import warnings

import numpy as np

import opkiln as ok
from specs.spec import Maker
from support import dlpack, layouts, memory, odd_objects
from support.calls import examples
from support.checks import assert_result
from support.processes import HANG_SECONDS

ROUNDS = 8
CALLERS = 3
PASSES = 10 if memory.IS_SANITIZED else 100  # Of each caller, in each round.
FORKS = 4  # In each round.
LARGE = 1 << 17  # Items: enough to release the GIL and to wake the workers.


def refused(error, call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except error:
        return
    raise AssertionError(f"{call} did not raise {error}")


class ChangingList:
    """Arrays of ones that only the list holds, and that another thread keeps dropping."""

    def __init__(self):
        self.items = []
        self.calls = itertools.count()  # Those that found the list in a usable state.

    def change_until(self, done):
        kinds = itertools.cycle([np.asarray, layouts.byte_swapped, dlpack.Tensor, layouts.stepped])
        for count in itertools.cycle([5, 2, 7, 0, 3]):
            if done.is_set():
                return self.items.clear()
            self.items[:] = [next(kinds)(np.ones(LARGE // 4, "f4")) for _ in range(count)]
            np.full((2, LARGE // 4), np.nan, "f4")  # Spoils memory that was just freed.
            time.sleep(1e-3)
            del self.items[2:]

    def use(self):
        """Each op sees some state of the list, or refuses it."""
        sums = [ok.add_n, ok.add_padded, ok.raw_ops.AddN]
        joins = [ok.concat, ok.stack, ok.average, lambda x: ok.raw_ops.ConcatV2(x, 0)]
        for op in sums + joins:
            try:
                result = op(self.items)
            except ValueError:  # It was too short.
                continue
            low, high = result.min(), result.max()
            assert low == high, op
            assert low in range(1, 8) if op in sums else abs(low - 1) < 1e-6, (op, low)
            next(self.calls)


class Soak:
    def __init__(self):
        self.dtype = np.dtype("f4", metadata={"distinct": "so that its references can be counted"})
        self.inputs = []
        self.calls = [(call, call.run()) for call in examples(Maker("f4", values=self._make))]
        self.large, self.image = self._make((LARGE,)), self._make((1, 48, 48, 8))
        self.filters, self.vast = self._make((3, 3, 8, 8)), odd_objects.vast(2**46)
        self.tensor = dlpack.Tensor(self.large)
        self.program = ok.Program(self._network, self.image)
        self.features = self.program(self.image)
        self.compiled = ok.compile(self._network)
        self.mean = ok.RunningAverage()
        self.changing = ChangingList()

    def _make(self, shape):
        self.inputs.append(np.ones(shape, self.dtype))
        return self.inputs[-1]

    def _network(self, x):
        return ok.max_pool2d(ok.relu(ok.add(ok.conv2d(x, self.filters, padding=1), x)), 2)

    def succeed(self):
        for call, expected in self.calls:
            assert_result(call.run(), expected, call.op)
        assert (ok.add_n([self.large, self.tensor, self.large]) == 3).all()
        assert_result(self.program(self.image), self.features)
        assert_result(ok.Program(self._network, self.image)(self.image), self.features)
        assert_result(self.compiled(self.image), self.features)
        assert_result(ok.compile(self._network)(self.image), self.features)
        assert ok.average([{"w": self.image}] * 3, weights=[1, 1, 2])["w"].all()
        assert ok.explain(self.program, self.image)

    def fail(self):
        """Calls that fail early, late, in Python and in C++."""
        for call, expected in self.calls:
            if call.spec.has_out:
                refused(ValueError, call.run, out=expected[1:])
        refused(TypeError, ok.stack, [self.large, self.tensor, None])
        refused(ValueError, ok.add_n, [self.tensor, self.large, self.image])
        refused(ValueError, ok.tile, self.tensor, 2**62)
        refused(ValueError, ok.constant, np.array(["1", "x"]), self.dtype)  # Half way through.
        refused(MemoryError, ok.concat, [self.tensor, self.vast])
        refused(OverflowError, ok.pad, np.ones(3, "u1"), 1, constant_values=300)
        refused(odd_objects.CallersError, ok.concat, [self.tensor, odd_objects.Failing()])
        refused(TypeError, ok.raw_ops.AddN, [self.large, np.ones(2)])
        refused(ValueError, self.program, self.tensor)
        refused(TypeError, ok.Program, lambda x: bool(self._network(x).sum()), self.image)
        refused(ValueError, self.compiled, self.tensor)
        refused(TypeError, self.compiled, {})
        refused(IndexError, ok.take, self.tensor, [0, LARGE])
        refused(ValueError, ok.explain, ok.add, self.large, self.image)
        refused(ValueError, ok.average, iter([{"w": self.image}, {"v": self.image}]))

    def _call(self):
        for _ in range(PASSES):
            self.succeed()
            self.fail()
            self.changing.use()
            self.mean.add({"w": self.image})
            refused(ValueError, self.mean.add, {"w": self.large})

    def _fork(self):
        pid = os.fork()
        if pid == 0:
            try:
                signal.alarm(HANG_SECONDS // 3)
                self.succeed()
                self.fail()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0

    def round(self, pool):
        done = threading.Event()
        changer = pool.submit(self.changing.change_until, done)
        try:
            callers = [pool.submit(self._call) for _ in range(CALLERS)]
            for threads in range(1, FORKS + 1):
                ok.set_num_threads(threads)
                self._fork()
                ok.empty_cache()
            for caller in callers:
                caller.result()
        finally:
            done.set()
        changer.result()

    def holdings(self):
        # Python's bounded cache of attribute look-ups holds on to their names.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        ok.empty_cache()
        watched = [self.dtype, self.tensor, self.vast, self.program, self.changing.items]
        watched += [self.compiled]
        watched += [*self.inputs, *(expected for _, expected in self.calls)]
        return {
            "references": " ".join(str(sys.getrefcount(item)) for item in watched),
            "objects": sys.getallocatedblocks(),
            "heap_bytes": memory.heap_bytes(),
            "mapped_bytes": memory.status_bytes("VmSize"),
            "resident_bytes": memory.status_bytes("VmRSS"),
            "threads": len(os.listdir("/proc/self/task")),
            "files": len(os.listdir("/proc/self/fd")),
        }


def main():
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    sys.setswitchinterval(1e-5)
    soak, holdings = Soak(), []
    with concurrent.futures.ThreadPoolExecutor(CALLERS + 1) as pool:
        for _ in range(ROUNDS):
            soak.round(pool)
            holdings.append(soak.holdings())
    json.dump({"rounds": holdings, "calls_on_changing": next(soak.changing.calls)}, sys.stdout)


if __name__ == "__main__":
    main()
