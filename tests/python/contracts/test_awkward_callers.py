"""Containers, dtypes and threads of the less usual kinds."""

import subprocess
import sys
import tracemalloc
import types

import numpy as np
import pytest

import opkiln as ok


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: ok.concat([x], out=out),
        lambda x, out: ok.tile(x, 1, out=out),
        lambda x, out: ok.fill(4, x[0], out=out),
    ],
)
def test_out_leaves_the_fields_outside_its_view_alone(write):
    records = np.full(4, 77, [("a", "i4"), ("b", "i4"), ("c", "i4")])
    view = records[["a", "c"]]

    write(np.ones(4, view.dtype), view)

    assert records.tolist() == [(1, 77, 1)] * 4


def test_a_sequence_is_read_in_the_order_that_it_iterates():
    class Labelled:
        def __len__(self):
            return 2

        def __getitem__(self, label):
            return [label]

        def __iter__(self):
            return iter([[1], [0]])

    assert ok.concat(Labelled()).tolist() == [1, 0]


def test_a_producer_of_strings_is_not_asked_to_export():
    class Strings:
        dtype = types.SimpleNamespace(name="string")

        def __dlpack__(self, **_):
            raise SystemExit

    with pytest.raises(TypeError, match=r"^tile: x: has dtype string"):
        ok.tile(Strings(), 2)


def test_strings_of_no_width_stay_empty():
    x = np.zeros(40, [("a", "S0"), ("b", "i4")])["a"]
    np.full(80, b"x")  # Leaves dirty memory for the result to reuse.
    assert ok.tile(x, 2).tolist() == [b""] * 80


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: ok.fill(x.shape, x, "f8"),
        lambda x, out: ok.concat([x], out=out),
    ],
)
def test_a_widening_cast_needs_no_temporary(call):
    x, out = np.ones(2**20, "f4"), np.empty(2**20)
    tracemalloc.start()
    result = call(x, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (result == 1).all()
    assert peak < 2**16 + (0 if result is out else result.nbytes)


def test_raw_ops_blame_their_own_arguments():
    with pytest.raises(ValueError, match=r"^ConcatV2: values\[1\] has shape \(2, 2\) but values"):
        ok.raw_ops.ConcatV2(values=[np.ones((1, 1)), np.ones((2, 2))], axis=0)
    with pytest.raises(ValueError, match=r"^Tile: multiples is"):
        ok.raw_ops.Tile(input=np.ones(1), multiples=[-1])


def test_raw_ops_do_not_convert_arrays_inside_a_list():
    with pytest.raises(TypeError, match="dtype int64"):
        ok.raw_ops.ConcatV2(values=[np.ones((1, 1), "u1"), [np.array([300])]], axis=0)


SMALL_STACK = """
import os, sys
least = 32768 if sys.version_info < (3, 14) else 65536  # Python refuses much less.
threading.stack_size(max(least, os.sysconf("SC_THREAD_STACK_MIN")))
x = np.ones((1, 40, 40, 3), "f2")
def work():
    ok.add_n([x] * 9), ok.add_padded([x, x[..., :1]]), ok.add(x, x[0, 0, 0])
    ok.softmax(x), ok.softmax(x, 1), ok.softmax(x.ravel()), ok.max_pool2d(x, 2)
    print("done")
threading.Thread(target=work).start()
"""
DAEMONS_IN_CASTS = """
def work():
    while True:
        ok.concat([np.ones(20000, "f4"), np.ones(20000)])
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
print("done")
"""
CALL_AT_EXIT = """
class Late:
    def __del__(self, concat=ok.concat, arrays=[np.ones(1, "f4"), np.ones(1)]):
        concat(arrays)
        print("done")
late = Late()
"""


@pytest.mark.parametrize(
    "program",
    [pytest.param(SMALL_STACK, marks=pytest.mark.no_asan), DAEMONS_IN_CASTS, CALL_AT_EXIT],
)
def test_the_process_ends_well(program):
    source = "import threading, time, numpy as np, opkiln as ok" + program
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


def test_pad_gives_raw_bytes_zeros():
    assert ok.pad(np.array([b"abcd"], "V4"), 1).tobytes() == b"\0\0\0\0abcd\0\0\0\0"


def test_a_huge_sliding_mean_does_not_drift():
    mean = ok.avg_pool2d(np.full((1, 1000, 1001, 1), 0.1, "f4"), 1000, 1)
    np.testing.assert_allclose(mean, 0.1, rtol=3e-5)


@pytest.mark.parametrize("value", [np.float32("nan"), (np.nan, 1)])
def test_pad_refuses_nan_as_an_integer(value):
    with pytest.raises(ValueError, match=r"^pad: constant_values"):
        ok.pad(np.array([1]), 1, constant_values=value)


@pytest.mark.parametrize("rows", [1, 8, 100])
def test_clip_keeps_the_zero_of_a_broadcast_x(rows):
    assert np.signbit(ok.clip(np.full((rows, 1), -0.0), np.zeros(3), None)).all()


def test_a_float_clip_does_not_let_integers_take_an_alpha():
    with pytest.raises(TypeError, match=r"^relu: x has dtype int64"):
        ok.relu(np.array([-3, 9]), alpha=0.5, clip=6.0)
