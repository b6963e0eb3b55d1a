"""Threads share what the bindings hold. On a free-threaded Python, they truly run at once."""

import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opkiln as ok
from support.processes import output_of


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    assert output_of("import sys; ok.onnx, ok.ort; print(sys._is_gil_enabled())") == "False"


def test_threads_share_lists_traces_and_rare_dtypes():
    shared = [np.ones(3, np.float32)]
    twice = ok.compile(lambda x: ok.concat([x, x]))

    def work(seed):
        for i in range(300):
            if seed == 0:  # It keeps moving the list's items.
                shared.extend([np.ones(3, np.float32) for _ in range(i)])
                del shared[1:]
            assert (ok.stack(shared) == 1).all()
            x = np.full(i % 70 + 1, b"x", f"S{i % 5 + seed + 1}")
            np.testing.assert_array_equal(twice(x), np.tile(x, 2), strict=True)
            mixed = np.ones(2, "bhif"[i % 4]), np.ones(2, "BHef"[seed])
            assert ok.add(*mixed).dtype == np.result_type(*mixed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
