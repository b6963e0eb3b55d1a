"""Functions of one, two or three items. `unary` and `binary` give the spec of most such ops."""

import math

import numpy as np
from hypothesis import strategies as st

from specs.common import EMPTY, MATRICES, SMALL_WIDTHS, broadcast_from, product, promoted
from specs.spec import Args, OpSpec
from support import devices, dtypes
from support.strategies import shapes


def _fuzzed_out(reference, arity):
    """An `out` for the fuzzer, whose dtype follows the operands' only if the result's does."""
    dtype = reference(*[np.ones(1, np.float32)] * arity).dtype
    return "a(2, 3)" if dtype == np.float32 else f"a(2, 3, dtype='{dtype}')"


def unary(name, reference, dtypes, **fields):
    """Return the spec of `name(x, /, *, out=None)`. `fields` replace those given here."""
    usual = {
        "samples": lambda make: [Args(make(37, 67))],
        "example": lambda make: Args(make(37, 4)),
        "fuzzed": [f"a(2, 3), out={_fuzzed_out(reference, arity=1)}", "a(2, 3)"],
        "small_samples": lambda make: [Args(make(19, width)) for width in SMALL_WIDTHS],
        "empty_samples": lambda make: [Args(make(*EMPTY))],
        "drawn": lambda draw, make: Args(make(*draw(shapes()))),
        "overlapping": {"whole": lambda a, b: Args(a)},
        "in_place": lambda x, other: [Args(x)],
    }
    return OpSpec(name, reference, dtypes, **usual | fields)


def _binary_samples(make):
    for rows, width in MATRICES:
        x = make(rows, width)
        yield Args(x, make(rows, width))
        yield Args(x, make(width))
        yield Args(make(rows, 1), x)
        yield Args(make(rows, 1), make(width))
    yield Args(make(3, 5, 7, 9), make(3, 1, 1, 9))


def _small_binary_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(19, width), make(19, width))
        yield Args(make(19, width), make())
        yield Args(make(19, 1), make(width))
    yield Args(make(301, 3), make(3))


def _draw_binary(draw, make):
    shape = draw(shapes())
    return Args(*(make(*broadcast_from(draw, shape)) for _ in range(2)))


def binary(name, reference, dtypes, **fields):
    """Return the spec of `name(a, b, /, out=None)`. `fields` replace those given here."""
    out = _fuzzed_out(reference, arity=2)
    usual = {
        "samples": _binary_samples,
        "example": lambda make: Args(make(37, 4), make(4)),
        "fuzzed": [f"a(2, 3), a(3), {out}", f"a(2, 3), 2, {out}", "a(2, 1), a(3)"],
        "operands": ["a", "b"],
        "small_samples": _small_binary_samples,
        "empty_samples": lambda make: [Args(make(*EMPTY), make(3)), Args(*[make(*EMPTY)] * 2)],
        "drawn": _draw_binary,
        "promotes": True,
        "overlapping": {
            "whole": lambda a, b: Args(a, b),
            "row": lambda a, b: Args(a, b[0]),
            "column": lambda a, b: Args(a[:, :1], b),
            "item": lambda a, b: Args(a, b[0, 0, ...]),
        },
        "in_place": lambda x, other: [
            Args(x, other),
            Args(other[:, :1], x),
            Args(x, x),
            Args(x, other[0]),
        ],
    }
    return OpSpec(name, reference, dtypes, **usual | fields)


def add(a, b):
    dtype, a, b = promoted(a, b)
    return np.asarray(a + b).astype(dtype)


def multiply(a, b):
    dtype, a, b = promoted(a, b)
    return np.asarray(product(a, b)).astype(dtype)


def subtract(a, b):
    dtype, a, b = promoted(a, b)
    return np.asarray(a - b).astype(dtype)


def divide(a, b):
    if promoted(0 if type(a) is int else a, 0 if type(b) is int else b)[0].kind in "biu":
        return np.asarray(np.divide(a, b))
    dtype, a, b = promoted(a, b)
    return np.asarray(a / b).astype(dtype)


def _extreme(is_beaten):
    """Of two zeros the first is kept, where NumPy's choice depends on the machine."""

    def reference(a, b):
        dtype, a, b = promoted(a, b)
        return np.where(is_beaten(a, b) | (b != b), b, a).astype(dtype)

    return reference


def _comparison(compare):
    def reference(a, b):
        if dtypes.BFLOAT16 in (np.asarray(a).dtype, np.asarray(b).dtype):
            _, a, b = promoted(a, b)
        return np.asarray(compare(a, b))

    return reference


def _in_float64(function):
    """Return the reference of an op that gives integers the narrowest float that holds them."""

    def reference(x):
        x = np.asarray(x)
        dtype = x.dtype if dtypes.is_float(x.dtype) else np.result_type(x.dtype, np.float16)
        return np.asarray(function(x.astype(np.float64))).astype(dtype)

    return reference


def where(condition, a, b):
    dtype, a, b = promoted(a, b)
    return np.where(np.asarray(condition) != 0, a, b).astype(dtype)


def _to_bfloat16(x):
    """Round once. Some releases of ml_dtypes go by way of float32, and so round twice."""
    nearest = x.astype(np.float32)
    bits = nearest.view(np.uint32)
    # Only a float32 that is halfway between two results can mislead. Python compares exactly.
    for i in np.flatnonzero(bits & 0xFFFF == 0x8000):
        exact, tie = abs(x.flat[i].item()), abs(nearest.flat[i].item())
        bits.flat[i] = int(bits.flat[i]) + (exact > tie) - (exact < tie)
    return nearest.astype(dtypes.BFLOAT16)


def astype(x, dtype):
    x, dtype = np.asarray(x), np.dtype(dtype)
    if dtype == dtypes.BFLOAT16:
        return _to_bfloat16(x)
    if not dtypes.is_float(x.dtype) or dtype.kind not in "iu":
        return x.astype(dtype)
    # NumPy leaves undefined what the integer cannot hold.
    wide, limits = np.nan_to_num(x.astype(np.float64), nan=0), np.iinfo(dtype)
    is_low, is_high = wide <= float(limits.min), wide >= float(limits.max)
    result = np.where(is_low | is_high, 0, wide).astype(dtype)
    result[is_low], result[is_high] = limits.min, limits.max
    return result


def _other_dtype(make):
    return {"c8": "c16", "c16": "c8", "f4": "f2"}.get(make.dtype.str[1:], "f4")


def _draw_astype(draw, make):
    # A device builds a kernel for each pair, so ops/test_casts.py chooses which pairs it gets.
    is_free = devices.on_host() and make.dtype.kind != "c"
    dtype = draw(st.sampled_from(CASTABLE)) if is_free else _other_dtype(make)
    return Args(make(*draw(shapes())), dtype)


def _draw_where(draw, make):
    shape = draw(shapes())
    return Args(*(of(*broadcast_from(draw, shape)) for of in (make.mask, make, make)))


def _where_samples(make):
    yield Args(make.mask(37, 67), make(37, 67), make(37, 67))
    yield Args(make.mask(701, 1), make(701, 3), make(3))


def _small_where_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make.mask(19, width), make(19, width), make())
        yield Args(make.mask(19, 1), make(width), make(19, width))


def _exact_on_the_host(dtype):
    """OpenCL lets a float32 division or square root be 3 ulp off, which a half type may round."""
    return 0 if devices.on_host() or dtype == np.float64 else 1 if dtype in dtypes.HALVES else 3


# `add`, `multiply` and `less` take the map kernel through its shapes. A device builds a kernel for
# each function and vector width, so the other functions keep to one width.
_FEW_SAMPLES = {
    "samples": lambda make: [Args(make(37, 68), make(37, 68)), Args(make(131, 16), make(16))],
    "small_samples": lambda make: [Args(make(5, 16), make(16))],
    "shares_its_kernel": True,
}
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
CASTABLE = dtypes.BOOL_AND_REAL + dtypes.COMPLEX

_WITH_BOOLS = dtypes.BOOL_AND_REAL + dtypes.COMPLEX
SPECS = [
    binary("add", add, _WITH_BOOLS),
    binary("multiply", multiply, _WITH_BOOLS, example=lambda make: Args(make(37, 1), make(37, 4))),
    binary("subtract", subtract, dtypes.ARITHMETIC, **_FEW_SAMPLES),
    binary("divide", divide, dtypes.BOOL_AND_REAL, tolerance=_exact_on_the_host, **_FEW_SAMPLES),
    binary("maximum", _extreme(np.less), dtypes.BOOL_AND_REAL, **_FEW_SAMPLES),
    binary("minimum", _extreme(np.greater), dtypes.BOOL_AND_REAL, **_FEW_SAMPLES),
    *[
        binary(
            name,
            _comparison(getattr(np, name)),
            dtypes.BOOL_AND_REAL,
            **({} if name == "less" else _FEW_SAMPLES),
        )
        for name in COMPARISONS
    ],
    unary(
        "sqrt",
        _in_float64(np.sqrt),
        dtypes.BOOL_AND_REAL,
        tolerance=_exact_on_the_host,
        shares_its_kernel=True,
    ),
    unary(
        "erf",
        _in_float64(np.vectorize(math.erf, otypes=["f8"])),
        dtypes.BOOL_AND_REAL,
        tolerance=lambda dtype: 1 if dtype in dtypes.HALVES else 4,
        shares_its_kernel=True,
    ),
    OpSpec(
        "where",
        where,
        dtypes.BOOL_AND_REAL,
        _where_samples,
        example=lambda make: Args(make.mask(37, 1), make(37, 4), make(4)),
        fuzzed=["a(2, 3, dtype='?'), a(2, 3), a(3), out=a(2, 3)", "a(2, 1), a(3), 2"],
        operands=["condition", "a", "b"],
        small_samples=_small_where_samples,
        empty_samples=lambda make: [Args(make.mask(*EMPTY), make(3), make())],
        drawn=_draw_where,
        promotes=True,
        overlapping={"whole": lambda a, b: Args(b[0], a, b), "row": lambda a, b: Args(a, b[0], b)},
        in_place=lambda x, other: [Args(other > 0, x, other), Args(x, other[0], x)],
    ),
    OpSpec(
        "astype",
        astype,
        CASTABLE,
        lambda make: [Args(make(37, 67), _other_dtype(make))],
        example=lambda make: Args(make(37, 4), _other_dtype(make)),
        fuzzed=["a(2, 3), 'f8', out=a(2, 3, dtype='f8')", "a(2, 3), 'i1'"],
        small_samples=lambda make: [Args(make(19, n), _other_dtype(make)) for n in SMALL_WIDTHS],
        empty_samples=lambda make: [Args(make(*EMPTY), "i4")],
        drawn=_draw_astype,
        overlapping={
            "same": lambda a, b: Args(a, "i4"),
            "wider": lambda a, b: Args(a, "f8"),
            "narrower": lambda a, b: Args(a, "f2"),
        },
        in_place=lambda x, other: [Args(x, other.dtype)],
    ),
]
