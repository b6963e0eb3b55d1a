"""A caller that flushes subnormals to zero keeps its mode, and still gets exact results."""

import contextlib
import ctypes
import ctypes.util
import math
import platform

import numpy as np
import pytest

import opkiln as ok
from specs.spec import Maker
from support import dtypes
from support.calls import Call, examples
from support.checks import assert_result

# Which 32-bit word of glibc's fenv_t holds the flush-to-zero bits, and which bits they are.
FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}
SUBNORMAL = np.float32(1e-40)


def is_flushing():
    with np.errstate(all="ignore"):
        return (SUBNORMAL + SUBNORMAL).view(np.uint32) == 0


@contextlib.contextmanager
def flushing_to_zero():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    word, bits = FLUSH_BITS[platform.machine()]
    saved, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fegetenv(changed)
    changed[word] |= bits
    libm.fesetenv(changed)
    try:
        assert is_flushing()
        yield
    finally:
        libm.fesetenv(saved)


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("weights", [None, [0.5, 2.0]])
@pytest.mark.parametrize("thread_count", [1, 4])
def test_subnormals_are_kept_under_flush_to_zero(isa, threads, dtype, weights, thread_count):
    x = (np.arange(50001) % 100).astype(f"u{dtype.itemsize}").view(dtype)
    call = Call("add_n", [x, x], weights=weights)

    with flushing_to_zero():
        ok.set_num_threads(
            thread_count
        )  # New workers inherit the mode of the thread they start on.
        result = call.run()
        assert is_flushing()

    assert_result(result, call.expected())


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
def test_flush_to_zero_changes_the_result_of_no_op(isa, threads, dtype):
    def subnormals(shape):
        bits = np.arange(math.prod(shape)).reshape(shape) % 100
        return bits.astype(f"u{dtype.itemsize}").view(dtype)

    x = subnormals((1, 5, 7, 3))
    calls = examples(Maker(dtype, values=subnormals))
    calls += [
        Call("multiply", x, 2),
        Call("relu", -x, alpha=2),
        Call("relu", x, clip=x[0, 0, 3, 0]),
        Call("softmax", np.array([0, -12, -90, -720], dtype)),
        Call("depthwise_conv2d", x, np.ones((3, 3, 3), dtype)),
        Call("conv2d", x, np.ones((3, 3, 3, 4), dtype)),
        Call("sigmoid", np.array([-12, -90, -720], dtype)),
    ]
    for call in calls:
        with flushing_to_zero():
            result = call.run()
            assert is_flushing()
        assert_result(result, call.run(), call)
        assert_result(result, call.expected(), call)


def test_promotion_keeps_subnormals_under_flush_to_zero(isa):
    arrays = [np.full(67, SUBNORMAL), np.zeros(67)]
    for call in (Call("add_n", arrays), Call("concat", arrays)):
        with flushing_to_zero():
            result = call.run()
        assert_result(result, call.expected(), call)


def test_a_failed_call_leaves_the_mode_alone():
    with flushing_to_zero():
        with pytest.raises(ValueError, match="add_n"):
            ok.add_n([np.ones(2), np.ones(3)])
        assert is_flushing()


def test_importing_and_calling_opkiln_does_not_turn_flushing_on(isa):
    ok.add_n([np.ones(67)] * 2)
    assert not is_flushing()
