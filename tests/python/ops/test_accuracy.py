"""The float functions of one operand are within 4 ulp over their whole range.

test_math.py has sqrt and erf.
"""

import ctypes
import math

import numpy as np
import pytest

from support import devices, dtypes
from support.calls import Call
from support.subnormals import flushed

pytestmark = pytest.mark.arithmetic

MAX_ULPS = 4
SAMPLES = 10_000  # Of bit patterns, and as many of each other kind.
SWEEP_STEP = 61  # Odd, so that the low bits take every value.
SWEEP_BLOCK = 1 << 16  # The temporaries stay in the cache.


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds its own type to a Python float, and leaves a subclass as it is."""


def erfc(x):
    """NumPy has no error function."""
    result = np.where(x > 0, 0, 2).astype(x.dtype)
    is_near = np.abs(x) < 30  # Further out it is below the least float64.
    if x.dtype == np.float64:
        result[is_near] = np.frompyfunc(math.erfc, 1, 1)(x[is_near])
        return result
    erfcl = ctypes.CDLL("libm.so.6").erfcl
    erfcl.restype = LongDouble
    items = (LongDouble * int(is_near.sum())).from_buffer_copy(x[is_near].tobytes())
    result[is_near] = np.frombuffer(b"".join(bytes(erfcl(item)) for item in items), x.dtype)
    return result


def gelu(x):
    t = -x / np.sqrt(x.dtype.type(2))
    is_tiny = np.abs(t) < 2.0**-32  # Most bit patterns are, and need no call of libm each.
    complement = 1 - t * (2 / math.sqrt(math.pi))
    complement[~is_tiny] = erfc(t[~is_tiny])
    return x / 2 * complement


def gelu_tanh(x):
    slope = 2 * np.sqrt(2 / np.arccos(x.dtype.type(-1)))
    return x / (1 + np.exp(-slope * (x + x.dtype.type(44715) / 1000000 * x**3)))


# Each op's reference, which computes in the dtype that it is given, and its ordinary operands.
FUNCTIONS = {
    "rsqrt": (lambda x: 1 / np.sqrt(x), (0, 10)),
    "reciprocal": (np.reciprocal, (-10, 10)),
    "exp": (np.exp, (-110, 100)),
    "expm1": (np.expm1, (-5, 5)),
    "log": (np.log, (0, 4)),
    "log1p": (np.log1p, (-1, 3)),
    "log2": (np.log2, (0, 4)),
    "log10": (np.log10, (0, 4)),
    "sin": (np.sin, (-100, 100)),
    "cos": (np.cos, (-100, 100)),
    "tan": (np.tan, (-100, 100)),
    "asin": (np.arcsin, (-1, 1)),
    "acos": (np.arccos, (-1, 1)),
    "atan": (np.arctan, (-5, 5)),
    "sinh": (np.sinh, (-10, 10)),
    "cosh": (np.cosh, (-10, 10)),
    "tanh": (np.tanh, (-10, 10)),
    "asinh": (np.arcsinh, (-5, 5)),
    "acosh": (np.arccosh, (1, 5)),
    "atanh": (np.arctanh, (-1, 1)),
    "gelu": (gelu, (-10, 10)),
    "gelu_tanh": (gelu_tanh, (-12, 6)),
    "silu": (lambda x: x / (1 + np.exp(-x)), (-110, 20)),
    "softplus": (lambda x: np.logaddexp(x, 0), (-20, 20)),
}


@pytest.fixture(params=FUNCTIONS)
def op(request, device):
    return request.param


def ulps(result, exact):
    """Each error in units of the last place. A NaN or an infinity is infinitely far off."""
    info = np.finfo(result.dtype)
    _, exponent = np.frexp(np.clip(np.abs(exact), info.smallest_normal, info.max))
    errors = np.abs(result - exact) / np.ldexp(exact.dtype.type(info.eps), exponent - 1)
    return np.where(np.isnan(errors), np.inf, errors)


def check(op, x):
    reference, _ = FUNCTIONS[op]
    result = (Call("gelu", x, "tanh") if op == "gelu_tanh" else Call(op, x)).run()
    assert result.dtype == x.dtype
    with np.errstate(all="ignore"):
        exact = reference(x.astype("f8" if x.dtype == "f4" else np.longdouble))
        rounded = exact.astype(x.dtype)
        differs = (result != rounded) & ~(np.isnan(result) & np.isnan(rounded)) & np.isfinite(x)
        if devices.flushes(x.dtype):
            differs &= flushed(result) != flushed(reference(flushed(x).astype("f8")).astype("f4"))
        if op == "gelu" and not devices.on_host():  # There the device's erfc is subnormal.
            differs &= (x > -1) | (np.abs(exact) > 32 * np.finfo(x.dtype).smallest_normal)
        x, result = x[differs], result[differs]
        errors = ulps(result, exact[differs])
    if differs.any():
        worst = errors.argmax()
        assert errors[worst] <= MAX_ULPS, f"{op}({x[worst]!r}) gives {result[worst]!r}"


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sample_of_all_sizes_is_within_4_ulp(op, rng, dtype):
    _, ordinary = FUNCTIONS[op]
    # Few float64 bit patterns have the sizes at which a function changes its formula or overflows.
    moderate = rng.choice([-1, 1], SAMPLES) * 2 ** rng.uniform(-30, 12, SAMPLES)
    values = np.concatenate([moderate, rng.uniform(*ordinary, SAMPLES)]).astype(dtype)
    check(op, np.concatenate([dtypes.random_bits(rng, (SAMPLES,), dtype), values]))


@pytest.mark.long
def test_the_whole_float32_range_is_within_4_ulp(op):
    span = SWEEP_STEP * SWEEP_BLOCK
    for start in range(0, 1 << 32, span):
        bits = np.arange(start, min(start + span, 1 << 32), SWEEP_STEP).astype("u4")
        check(op, bits.view("f4"))


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_a_wide_open_gate_passes_its_input(device, dtype):
    x = np.linspace(64, 80, 33, dtype=dtype)
    np.testing.assert_array_equal(Call("silu", x).run(), x)
