"""Comparing a Program with the eager calls that it recorded."""

import numpy as np

import opkiln as ok
from support import devices, dtypes
from support.checks import assert_result


def maker(rng, dtype="f4"):
    """Return a function from a shape to seeded values of about unit size, on the current device."""

    def make(*shape):
        if not dtypes.is_float(np.dtype(dtype)):
            return devices.placed(dtypes.random_array(rng, shape, dtype))
        return devices.placed(np.array(rng.standard_normal(shape), dtype))

    return make


def assert_same_results(actual, expected, note=""):
    """Both are on the current device. They must have the same bits, but for those of a NaN."""
    assert_result(devices.fetched(actual), devices.fetched(expected), note, any_nan=True)


def checked_program(fn, *shapes, dtype="f4", note=""):
    """Record `fn`, compare it with eager calls on other inputs twice, and return its steps' ops."""
    make = maker(np.random.default_rng(1), dtype)
    program = ok.Program(fn, *(make(*shape) for shape in shapes))
    for _ in range(2):  # The second call finds the first one's intermediates in the arena.
        inputs = [make(*shape) for shape in shapes]
        assert_same_results(program(*inputs), fn(*inputs), note)
    return [step.op for step in program.profile(*inputs)]
