"""Mixed dtypes give NumPy's dtypes and values, on every device."""

import itertools

import numpy as np
import pytest

import opkiln as ok
from specs import SPECS
from specs.elementwise import COMPARISONS
from support import devices, dtypes
from support.calls import Call, launched_kernels
from support.checks import assert_result, raises_from
from support.dtypes import edge_values, random_array

BINARY_OPS = ["add", "subtract", "multiply", "divide", "maximum", "minimum", *COMPARISONS]
PAIRS = list(itertools.product(dtypes.BOOL_AND_REAL, repeat=2))
# A device builds a kernel for each op and pair, so the quick tests take each kind of pair once.
QUICK_PAIRS = {
    "add": [("i1", "f4"), ("u8", "i4")],
    "subtract": [("u1", "i1")],
    "multiply": [("f4", "?"), ("f2", dtypes.BFLOAT16)],
    "divide": [("i4", "u1")],
    "maximum": [("f2", "i2")],
    "minimum": [("?", "?")],
    "equal": [("i8", "f4")],
    "greater": [("u4", "i1")],
}


def check_pair(op, first, second):
    """Try each edge value of one dtype with each of the other."""
    a, b = np.meshgrid(edge_values(first), edge_values(second))
    call = Call(op, a, b)
    if a.dtype == b.dtype == bool and not SPECS[op].takes(bool):
        with raises_from(op, TypeError, "bool"):
            call.run()
        return
    with np.errstate(all="ignore"):
        by_numpy, common = getattr(np, op)(a, b), np.add(a[:0], b[:0]).dtype
    if not all(map(devices.computes_in, [a.dtype, b.dtype, by_numpy.dtype])):
        with raises_from(op, TypeError, devices.current()):
            call.run()
    elif op in COMPARISONS:
        if devices.computes_in(common):
            call.check(by_numpy)
    else:
        # The spec adds the sign of a zero maximum, and a device's error in dividing.
        expected = SPECS[op].expected(a.astype(common), b.astype(common))
        assert expected.dtype == by_numpy.dtype
        np.testing.assert_array_equal(np.asarray(expected).astype("g"), by_numpy.astype("g"))
        call.check(expected)


@pytest.mark.parametrize("op", BINARY_OPS)
def test_every_pair_of_dtypes_on_the_host(isa, op):
    for pair in PAIRS:
        check_pair(op, *pair)


@pytest.mark.parametrize("op", QUICK_PAIRS)
def test_some_pairs_of_dtypes_on_a_device(accelerator, op):
    with devices.using(accelerator):
        for pair in QUICK_PAIRS[op]:
            check_pair(op, *pair)


@pytest.mark.long
@pytest.mark.parametrize("first", dtypes.BOOL_AND_REAL, ids=str)
@pytest.mark.parametrize("op", BINARY_OPS)
def test_every_pair_of_dtypes_on_a_device(accelerator, op, first):
    with devices.using(accelerator):
        for second in dtypes.BOOL_AND_REAL:
            check_pair(op, first, second)


@pytest.mark.parametrize("op", BINARY_OPS)
def test_every_pair_of_dtypes_has_numpys_result_dtype_on_any_device(device, op):
    """An empty result builds no kernel."""
    for first, second in PAIRS:
        a, b = np.zeros(0, first), np.zeros(0, second)
        if first.kind == second.kind == "b" and not SPECS[op].takes(bool):
            continue
        expected = getattr(np, op)(a, b)
        if all(map(devices.computes_in, [first, second, expected.dtype, (a + b).dtype])):
            Call(op, a, b).check(expected)


@pytest.mark.parametrize("op", BINARY_OPS)
@pytest.mark.parametrize("scalar", [3, 0.1, True, np.float64(0.1), np.int16(3)], ids=repr)
def test_only_python_scalars_are_weak(op, scalar):
    for dtype in ("u1", "i4", "f2", "f4"):
        x = np.arange(1, 68).astype(dtype)
        Call(op, x, scalar).check(getattr(np, op)(x, scalar))
        Call(op, scalar, x).check(getattr(np, op)(scalar, x))


def test_a_scalar_promotes_an_array_on_any_device(device):
    x = np.arange(67, dtype="i1")
    Call("add", x, np.float32(0.5)).check(x + np.float32(0.5))
    if devices.computes_in("f8"):
        Call("multiply", x, 0.1).check(x * 0.1)
        Call("divide", x, 300).check(x / 300)  # The integer need not fit what it divides.


def test_where_promotes_its_values_and_not_its_condition():
    condition = np.array([0, -0.0, np.nan, 1e-300, 1])
    for first, second in PAIRS:
        a, b = np.arange(5).astype(first), np.arange(1, 6).astype(second)
        dtype = (a + b).dtype
        Call("where", condition, a, b).check(np.where(condition, a.astype(dtype), b.astype(dtype)))


def test_where_takes_scalars_for_any_operand(device):
    mask, x = np.arange(67) % 3 == 0, np.arange(67, dtype="f4")
    Call("where", mask, x, -np.inf).check(np.where(mask, x, -np.inf))
    Call("where", mask, 1, 2).check(np.where(mask, 1, 2))
    Call("where", False, 0, x).check(x)


def test_the_ops_of_many_arrays_promote_on_any_device(device, rng):
    a, b = random_array(rng, (5, 16), "i1"), random_array(rng, (5, 16), "f4")
    for op in ("concat", "stack", "add_n", "add_padded"):
        Call(op, [a, b]).check()
    Call("linear", a, b.T).check()
    Call("matmul", b, a.T).check()
    Call("clip", a, np.float32(-0.5), 7).check(np.clip(a, np.float32(-0.5), 7))


def test_a_comparison_masks_a_product(accelerator, rng):
    x, ids = random_array(rng, (2, 5, 16), "f4"), rng.integers(0, 3, (2, 5, 1))
    with devices.using(accelerator):
        masked = ok.multiply(devices.placed(x), devices.placed(ids) != 0)
        assert_result(devices.fetched(masked), x * (ids != 0))


@pytest.mark.parametrize("pair", [("i1", "f4"), ("f2", "f4"), ("u1", "i1"), ("f4", "?")], ids=str)
def test_an_addition_of_mixed_dtypes_is_one_launch(device, pair):
    call = Call("add", *(np.ones((600, 700), dtype) for dtype in pair))
    assert [name.split(".")[0] for name in launched_kernels(call.explain())] == ["map"]
