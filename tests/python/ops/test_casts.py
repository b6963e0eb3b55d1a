"""astype: every pair of dtypes, saturation and rounding."""

import numpy as np
import pytest

import opkiln as ok
from specs.elementwise import CASTABLE
from support import devices, dtypes
from support.calls import Call
from support.checks import assert_result, raises_from
from support.dtypes import edge_values, random_bits

# A device builds a kernel for each pair, so the quick tests take each kind of pair once.
QUICK_PAIRS = [
    *[("f4", "u8"), ("f2", "i4"), ("f8", "i8"), ("f4", "?"), ("?", "f2"), ("i8", "u1")],
    *[("i1", "u8"), ("u8", "f4"), ("i4", dtypes.BFLOAT16), (dtypes.BFLOAT16, "f2"), ("f8", "f4")],
]


def check_cast(source, target):
    source, target = np.dtype(source), np.dtype(target)
    parts = [edge_values(source)]
    if source.kind != "b":
        parts.append(random_bits(np.random.default_rng(0), (1001,), source))
    if dtypes.is_float(source):  # The ends of each integer type, and their neighbours.
        ends = np.concatenate([edge_values(dtype).astype("f8") for dtype in dtypes.INTEGERS])
        with np.errstate(over="ignore"):
            bits = np.concatenate([ends, ends + 0.5, ends - 0.5]).astype(source)
        bits = bits.view(f"u{source.itemsize}")
        parts += [near.view(source) for near in (bits - 1, bits, bits + 1)]
    call = Call("astype", np.concatenate(parts), target)
    if devices.computes_in(source) and devices.computes_in(target):
        call.check()
    elif source != target:
        with raises_from("astype", TypeError, devices.current()):
            call.run()


@pytest.mark.parametrize("source", dtypes.BOOL_AND_REAL, ids=str)
def test_every_pair_on_the_host(isa, source):
    for target in CASTABLE:
        check_cast(source, target)


@pytest.mark.parametrize("pair", [*QUICK_PAIRS, ("f4", "c8")], ids=str)
def test_some_pairs_on_a_device(accelerator, pair):
    with devices.using(accelerator):
        check_cast(*pair)


@pytest.mark.long
@pytest.mark.parametrize("source", dtypes.BOOL_AND_REAL, ids=str)
@pytest.mark.parametrize("gpu", [False, True])
def test_every_pair_on_a_device(accelerator, source, gpu):
    with devices.using(accelerator, gpu=gpu):
        for target in CASTABLE:
            check_cast(source, target)


@pytest.mark.parametrize("source", dtypes.COMPLEX, ids=str)
def test_a_complex_number_stays_complex(isa, rng, source):
    x = dtypes.random_array(rng, (67,), source)
    for target in dtypes.COMPLEX:
        Call("astype", x, target).check()
    for target in dtypes.BOOL_AND_REAL:
        with raises_from("astype", TypeError, source, target, "asarray"):
            ok.astype(x, target)


def test_a_float_is_truncated_and_saturates_and_nan_is_zero(device):
    x = np.array([np.nan, -np.inf, -129, -128.9, -0.9, 0.9, 126.9, 128, 3e9, np.inf], "f4")
    expected = np.array([0, -128, -128, -128, 0, 0, 126, 127, 127, 127], "i1")
    Call("astype", np.tile(x, 7), "i1").check(np.tile(expected, 7))


def test_float64_is_rounded_to_float16_once(device):
    """Just beside a tie, rounding to float32 first would land on the tie."""
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    ties = (halves + np.append(halves[1:], 65536)) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        expected = x.astype("f2")
        assert (x.astype("f4").astype("f2") != expected).any()
    if devices.computes_in("f8"):
        Call("astype", x, "f2").check(expected)


@pytest.mark.work_groups
@pytest.mark.parametrize("source", ["f8", "i4", "u4", "i8", "u8"])
def test_a_wide_type_is_rounded_to_bfloat16_once(device, source):
    ends = np.arange(0x7F80, dtype="u2")
    if source != "f8":  # The integers that float32 rounds.
        sizes = ends.view(dtypes.BFLOAT16).astype("f8")
        ends = ends[(sizes >= 2**24) & (sizes < float(np.iinfo(source).max))]
    ties = (ends.astype("u4") << 16 | 0x8000).view("f4").astype(source)
    bits = ties.view(f"u{ties.itemsize}")
    x = np.concatenate([bits - 1, bits, bits + 1]).view(source)
    expected = np.concatenate([ends, ends + (ends & 1), ends + 1]).view(dtypes.BFLOAT16)
    if x.dtype.kind != "u":
        x, expected = np.concatenate([x, -x]), np.concatenate([expected, -expected])
    if not devices.computes_in(source):
        pytest.skip(f"the device lacks {source}")
    Call("astype", x, dtypes.BFLOAT16).check(expected)
    Call("concat", [x], dtype=dtypes.BFLOAT16).check(expected)
    # In a chain, the cast is not the step that stores.
    program = ok.compile(lambda a: ok.astype(ok.astype(a, dtypes.BFLOAT16), "f4"))
    assert_result(devices.fetched(program(devices.placed(x))), expected.astype("f4"))


def test_the_same_dtype_gives_a_copy(device):
    x = devices.placed(np.arange(67, dtype="f4"))
    copy = ok.astype(x, x.dtype)
    ok.multiply(x, 0, out=x)
    assert devices.fetched(copy).tolist() == list(range(67))


def test_a_swapped_dtype_gives_native_bytes():
    Call("astype", np.arange(67, dtype=">i4"), ">f4").check(np.arange(67, dtype="f4"))


@pytest.mark.parametrize("dtype", [None, "U3", "M8[s]", object, "f4,f4", "(2,)f4"], ids=str)
def test_a_dtype_that_is_no_number_is_refused(dtype):
    with raises_from("astype", TypeError):
        ok.astype(np.ones(3), dtype)
