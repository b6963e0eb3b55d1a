"""Comparing a Program with the eager calls that it recorded."""

import numpy as np

import opkiln as ok
from support import devices, dtypes
from support.checks import assert_result


def unit_values(rng, shape, dtype):
    """Return seeded values on the host. Floats are of about unit size."""
    if not dtypes.is_float(np.dtype(dtype)):
        return dtypes.random_array(rng, shape, dtype)
    return np.array(rng.standard_normal(shape), dtype)


def maker(rng, dtype="f4"):
    """Return a function from a shape to `unit_values` on the current device."""
    return lambda *shape: devices.placed(unit_values(rng, shape, dtype))


def assert_same_results(actual, expected, note=""):
    """Both are on the current device. They must have the same bits, but for those of a NaN."""
    assert_result(devices.fetched(actual), devices.fetched(expected), note, any_nan=True)


def checked_steps(fn, new_inputs, note=""):
    """Record `fn`, compare it with eager calls on other inputs twice, and return its steps' ops."""
    program = ok.Program(fn, *new_inputs())
    for _ in range(2):  # The second call finds the first one's intermediates in the arena.
        inputs = new_inputs()
        assert_same_results(program(*inputs), fn(*inputs), note)
    return [step.op for step in program.profile(*inputs)]


def checked_program(fn, *shapes, dtype="f4", note=""):
    """`checked_steps`, for inputs of these shapes and one dtype."""
    make = maker(np.random.default_rng(1), dtype)
    return checked_steps(fn, lambda: [make(*shape) for shape in shapes], note)
