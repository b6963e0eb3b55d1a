"""The operators, methods and indexing of stand-ins and of arrays on devices."""

import copy
import operator
import pickle

import numpy as np
import pytest

import opkiln as ok
from support import devices
from support.checks import assert_identical

X = np.arange(60, dtype="f4").reshape(3, 4, 5)
# Whole vectors, so that a device has the kernels from the functions' own tests.
A = np.arange(1, 17, dtype="i4").reshape(4, 4)
B = A.T % 3 + 1
ON_INTEGERS = ["and_", "or_", "xor", "lshift", "rshift", "floordiv", "mod", "pow"]
ON_FLOATS = ["add", "sub", "mul", "truediv", "matmul"]
KEYS = [
    *[np.s_[1], np.s_[-1, 2], np.s_[1, 2, 3], np.s_[np.int8(1)], np.s_[()], np.s_[...]],
    *[np.s_[1:], np.s_[::-1], np.s_[:, 3:0:-2], np.s_[..., ::2], np.s_[-99:99], np.s_[2:1]],
    *[np.s_[None], np.s_[:, None, ..., 1, None], np.s_[0, ..., ::-9], np.s_[-99::-1]],
]


@pytest.fixture(params=["stand-in", "array"])
def evaluate(request, device):
    """Give a function that calls `fn` on one kind of array, and returns the result on the host."""
    wrap = ok.compile if request.param == "stand-in" else lambda fn: fn
    if request.param == "array" and devices.on_host():  # The host has NumPy's, so try a Program's.
        return lambda fn, *arrays: ok.Program(fn, *arrays)(*arrays)
    return lambda fn, *arrays: devices.fetched(wrap(fn)(*map(devices.placed, arrays)))


def operands(name):
    return (A, B.copy()) if name in ON_INTEGERS else (A.astype("f4"), B.astype("f4", order="C"))


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ON_INTEGERS + ON_FLOATS)
def test_a_binary_operator_takes_either_side(evaluate, name):
    op, (a, b) = getattr(operator, name), operands(name)
    assert_close(evaluate(op, a, b), op(a, b))
    left = devices.placed(a)
    assert_close(evaluate(lambda y: op(left, y), b), op(a, b))
    if name != "matmul" and not devices.saves_builds():
        assert_close(evaluate(lambda x: op(x, 2), a), op(a, 2))
        assert_close(evaluate(lambda y: op(2, y), b), op(2, b))


@pytest.mark.parametrize("op", [operator.neg, operator.pos, operator.abs, operator.invert])
def test_a_unary_operator(evaluate, op):
    x = A - 5 if op is operator.invert else A.astype("f4") - 5
    assert_identical(evaluate(op, x), op(x))


def test_basic_indexing_is_numpys(evaluate):
    for key in KEYS:
        assert_identical(evaluate(lambda x, key=key: x[key], X), X[key], key)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x.T,
        lambda x: x.mT[::-1, 1:],
        lambda x: x[:, ::-1].reshape(4, -1),
        lambda x: x.reshape((-1,))[7:] + len(x),
        lambda x: x.sum(1) + x.max(axis=1),
        lambda x: x.argmax(-1),
        lambda x: x.cumsum(0).astype("i4"),
        lambda x: sum(row for row in x),
    ],
)
def test_methods_are_numpys(evaluate, fn):
    assert_identical(evaluate(fn, X), fn(X))


@pytest.mark.parametrize(
    ("key", "error"),
    [
        *[(key, IndexError) for key in (3, -4, (0, 0, 0, 0), (..., ...))],
        *[(key, TypeError) for key in (1.0, "0", True, [0, 1], np.array([0]))],
        (np.s_[::0], ValueError),
    ],
    ids=repr,
)
def test_a_bad_index_is_refused(evaluate, key, error):
    with pytest.raises(error):
        evaluate(lambda x: x[key], X)


def test_a_stand_in_has_no_value_and_takes_no_assignment():
    for misuse in (bool, float, lambda x: operator.setitem(x, 0, 1)):
        with pytest.raises(TypeError):
            ok.compile(misuse)(np.ones(1))


def test_assignment_writes_through_any_index(accelerator):
    for key in KEYS:
        for value in (7, -X[key], np.ones(X[key].shape[-1:], "i4")):
            x, expected = ok.asarray(X, device=accelerator), X.copy()
            x[key] = expected[key] = value
            assert_identical(ok.to_numpy(x), expected, key)


def test_views_share_memory_and_may_overlap_in_an_assignment(accelerator):
    x, expected = ok.asarray(X, device=accelerator), X.copy()
    for y in (x, expected):
        y.T[1] = 0
        y[1:] = y[:-1]
        y[...] = y[::-1]
    assert_identical(ok.to_numpy(x), expected)


@pytest.mark.parametrize("name", ON_INTEGERS + ON_FLOATS)
def test_an_in_place_operator_keeps_the_array(accelerator, name):
    a, b = operands(name)
    x, y = (ok.asarray(z, device=accelerator) for z in (a, b))
    assert getattr(operator, f"i{name.rstrip('_')}")(x, y) is x
    assert_close(ok.to_numpy(x), getattr(operator, name)(a, b))


def test_an_in_place_operator_does_not_change_the_kind(accelerator):
    x = ok.asarray(A, device=accelerator)
    with pytest.raises(TypeError):
        x += ok.ones(4, "f4", device=accelerator)
    assert_identical(ok.to_numpy(x), A)


def test_only_one_item_is_a_python_number(accelerator):
    x = ok.asarray(X + 0.5, device=accelerator)
    one = x[0, 0, 2]
    assert (one.item(), float(one), int(one), bool(one)) == (2.5, 2.5, 2, True)
    for convert in (bool, float, int, ok.Array.item):
        with pytest.raises(ValueError, match=r"\(3, 4, 5\)"):
            convert(x)
    with pytest.raises(TypeError):
        len(one)


def test_an_array_pickles_by_way_of_the_host(accelerator):
    view = ok.asarray(X, device=accelerator)[::-1, 1]
    for twin in (pickle.loads(pickle.dumps(view)), copy.deepcopy(view)):
        assert (type(twin), twin.device) == (ok.Array, accelerator)
        assert_identical(ok.to_numpy(twin), X[::-1, 1])


def test_an_array_follows_pythons_protocols_for_numbers(accelerator):
    a = ok.asarray(A, device=accelerator)

    assert "abcdefghijklmnop"[a.argmax()] == "p"
    assert_identical(ok.to_numpy(a[a[0, 0]]), A[1])
    assert f"{a[0, 1]:.2f}" == "2.00"
    assert 3 in a
    assert 0 not in a
    for result, expected in zip(divmod(a, 3), divmod(A, 3), strict=True):
        assert_identical(ok.to_numpy(result), expected)
    with pytest.raises(TypeError, match="is not one integer"):
        operator.index(a[0])


def test_bools_add_and_multiply_as_in_numpy(evaluate):
    def fn(x):
        return (x > 3) * (x < 9) + (x == 12)

    assert_identical(evaluate(fn, A), fn(A))
