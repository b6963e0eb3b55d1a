"""A device's buffer cache, its memory over many calls, and its use from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from support.checks import assert_result
from support.processes import output_of

MIB = 1 << 20


def test_a_dropped_buffer_is_reused_until_the_cache_is_emptied(accelerator):
    host = np.zeros(MIB, np.uint8)
    ok.empty_cache()
    ok.asarray(host, device=accelerator)
    assert _core.device_cached_bytes(accelerator) == MIB
    held = ok.asarray(host[100:], device=accelerator)
    assert _core.device_cached_bytes(accelerator) == 0
    del held
    ok.empty_cache()
    assert _core.device_cached_bytes(accelerator) == 0


@pytest.mark.parametrize("megabytes", [0, 3])
def test_the_cache_keeps_to_its_limit(on_accelerator, megabytes):
    code = """
        most = 0
        for size in [*range(1, 30), 100]:
            x = ok.asarray(np.full(size << 14, -size, np.float32), device=device)
            assert (ok.to_numpy(ok.add(ok.add(x, x), x)) == -3 * size).all()
            most = max(most, ok._core.device_cached_bytes(device))
        print(most)
    """
    most = int(output_of(code, env={"OPKILN_CACHE_MB": str(megabytes)}, **on_accelerator))
    assert megabytes * MIB / 2 <= most <= megabytes * MIB


def test_ten_thousand_calls_do_not_grow_memory(on_accelerator):
    code = """
        def resident_after(calls):
            for _ in range(calls):
                ok.add(x, x)
            ok.synchronize()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        x = ok.asarray(np.ones(1024, np.float32), device=device)
        before = resident_after(2000)
        print(resident_after(10_000) - before)
    """
    assert int(output_of(code, **on_accelerator)) < MIB


def test_calls_from_several_threads(accelerator):
    def work(seed):
        host = np.arange(256, dtype=np.float32) + seed
        for step in range(100):
            x = ok.asarray(host, device=accelerator)
            y = ok.concat([ok.add(x, x), x])
            if step % 10 == seed:
                ok.empty_cache()
                ok.synchronize()
            assert_result(ok.to_numpy(y), np.concatenate([host + host, host]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_several_threads_may_be_the_first_to_use_a_device(on_accelerator):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier

        start = Barrier(4)

        def work(value):
            start.wait()
            x = ok.asarray(np.full(16, value, np.float32), device=device)
            return int(ok.to_numpy(ok.add(x, x))[0])

        print(*ThreadPoolExecutor(4).map(work, range(4)))
    """
    assert output_of(code, **on_accelerator) == "0 2 4 6"
