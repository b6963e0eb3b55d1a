"""The CPU's kernels for a Program's 3x3 convolutions."""

import numpy as np
import pytest

import opkiln as ok

# (batch, height, width, channels), filters, padding, and the kernel that they select.
LAYERS = [
    ((1, 23, 25, 35), 70, "same", "conv.winograd4"),
    ((9, 8, 7, 32), 33, ((3, 0), (1, 2)), "conv.winograd4"),
    ((1, 7, 7, 512), 32, "same", "conv.winograd2"),
    ((2, 5, 13, 47), 130, "valid", "conv.winograd2"),
]


@pytest.fixture(params=LAYERS, ids=str)
def layer(request, rng):
    """The function of a residual layer, its inputs, and its program."""
    shape, filters, padding, kernel = request.param
    x = rng.standard_normal(shape, np.float32)
    weights = rng.standard_normal((3, 3, shape[3], filters), np.float32)
    bias = rng.standard_normal(filters, np.float32)
    residual = ok.conv2d(x[::-1, ::-1], weights, padding=padding)

    def fn(x, residual):
        return ok.relu(ok.add(ok.conv2d(x, weights, bias, padding=padding), residual))

    def record():
        program = ok.Program(fn, x, residual)
        assert [step.kernel for step in program.profile(x, residual)] == [kernel]
        return program

    return fn, x, residual, record


def test_it_is_close_to_the_direct_kernel(isa, layer):
    fn, x, residual, record = layer
    expected = fn(x.astype(np.float64), residual)

    np.testing.assert_allclose(record()(x, residual), expected, rtol=0, atol=5e-6 * expected.max())


def test_its_bits_do_not_depend_on_the_threads(threads, layer):
    _, x, residual, record = layer
    program = record()
    threaded = program(x, residual)
    ok.set_num_threads(1)

    np.testing.assert_array_equal(program(x, residual), threaded)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("cell", [(0, 0, 0, 0), (-1, 3, 4, 17), (-1, -1, -1, -1)])
def test_a_special_value_reaches_only_its_own_windows(isa, layer, value, cell):
    fn, x, residual, record = layer
    x[cell] = value

    np.testing.assert_array_equal(record()(x, residual), fn(x, residual))
