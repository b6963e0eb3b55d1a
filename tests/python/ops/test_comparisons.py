"""The six comparisons are exact, and are the operators of Array and of stand-ins."""

import operator

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes, layouts
from support.calls import Call
from support.checks import assert_result, raises_from
from support.dtypes import edge_values

OPERATORS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
X = np.array([[-1, 0, 1, 2], [np.nan, -0.0, np.inf, 1]], np.float32)
ROW = np.array([1, 0, 1, np.nan], np.float32)

each_op = pytest.mark.parametrize("op", OPERATORS)


def by_python(op, a, b):
    """Python's integers have no limit, so they compare exactly."""
    return np.asarray(OPERATORS[op](np.array(a, object), np.array(b, object)), bool)


def check_python_integers(op, dtype):
    x = edge_values(dtype)
    low, high = int(x.min()), int(x.max())
    for n in [low - 1, low, high, high + 1, -(2**63) - 1, 2**64, -(10**400), 10**400]:
        Call(op, x, n).check(by_python(op, x, n))
        if not devices.saves_builds():
            Call(op, n, x).check(by_python(op, n, x))


@each_op
@pytest.mark.parametrize("dtype", [bool, *dtypes.INTEGERS], ids=str)
def test_a_python_integer_need_not_fit(op, dtype):
    check_python_integers(op, dtype)


@pytest.mark.parametrize(("op", "dtype"), [("less", "i1"), ("not_equal", "u8")])
def test_a_python_integer_need_not_fit_on_a_device(accelerator, op, dtype):
    with devices.using(accelerator):
        check_python_integers(op, dtype)


@each_op
def test_two_python_integers_need_not_fit(op):
    values = [-(2**70), -(2**70) + 1, -1, 3, 2**63, 2**70, 2**70 + 1]
    for a in values:
        for b in values:
            Call(op, a, b).check(by_python(op, a, b))


@each_op
def test_int64_and_uint64_are_not_rounded_to_float64(device, op):
    signed, unsigned = np.meshgrid(edge_values("i8"), edge_values("u8"))
    assert ((signed.astype("f8") == unsigned) != by_python("equal", signed, unsigned)).any()
    Call(op, signed, unsigned).check(by_python(op, signed, unsigned))
    if not devices.saves_builds():
        Call(op, unsigned, signed).check(by_python(op, unsigned, signed))


@each_op
def test_int64_and_uint64_are_exact_as_scalars_constants_and_swapped_bytes(op):
    signed, unsigned = np.meshgrid(edge_values("i8"), edge_values("u8"))
    expected = by_python(op, signed, unsigned)
    Call(op, layouts.byte_swapped(signed), layouts.byte_swapped(unsigned)).check(expected)
    assert_result(ok.Program(lambda a: getattr(ok, op)(a, unsigned), signed)(signed), expected)
    Call(op, signed, np.uint64(2**63)).check(by_python(op, signed, 2**63))
    Call(op, np.int8(-1), unsigned).check(by_python(op, -1, unsigned))


@each_op
def test_an_array_has_the_operator_and_its_reflection(accelerator, op):
    compare = OPERATORS[op]
    with devices.using(accelerator):
        x, row = devices.placed(X), devices.placed(ROW)
        assert_result(devices.fetched(compare(x, row)), compare(X, ROW))
        for scalar in (1, 1.0, np.float32(1), np.array(1, "f4")):
            assert_result(devices.fetched(compare(x, scalar)), compare(X, scalar))
            assert_result(devices.fetched(compare(scalar, x)), compare(scalar, X))


@each_op
def test_a_stand_in_has_the_operator_and_its_reflection(op):
    def compare_all(x, row):
        pairs = [(x, row), (x, 1), (1.0, x), (np.float32(1), x), (x, ROW), (ROW, x), ([1], x)]
        return [OPERATORS[op](*pair) for pair in pairs]

    assert_result(list(ok.Program(compare_all, X, ROW)(X, ROW)), compare_all(X, ROW))


@each_op
def test_an_operator_moves_no_array_between_devices(accelerator, op):
    x = ok.asarray(X, device=accelerator)
    for pair in [(x, X), (X, x), (x, X.tolist())]:
        with pytest.raises(ValueError, match=f"{accelerator}.*asarray"):
            OPERATORS[op](*pair)
    with raises_from(op, ValueError, "(2, 4)", "(8,)"):
        OPERATORS[op](x, ok.reshape(x, -1))


def check_is_an_ordinary_object(x, twin):
    for other in (None, "x", object(), {}):
        assert (x == other) is False
        assert (other != x) is True
        with pytest.raises(TypeError, match="not supported"):
            operator.lt(x, other)
    assert hash(x) == object.__hash__(x)
    assert len({x, twin, x}) == 2
    assert {x: 1, twin: 2}[twin] == 2
    # A stand-in has no value, and an Array of several items has no one truth.
    with pytest.raises(ValueError if isinstance(x, ok.Array) else TypeError):
        bool(x == twin)


def test_an_array_hashes_by_identity_and_differs_from_what_is_no_array(accelerator):
    check_is_an_ordinary_object(*(ok.asarray(X, device=accelerator) for _ in range(2)))


def test_a_stand_in_hashes_by_identity_and_differs_from_what_is_no_array():
    def fn(x, twin):
        check_is_an_ordinary_object(x, twin)
        return ok.relu(x)

    ok.Program(fn, X, X)
