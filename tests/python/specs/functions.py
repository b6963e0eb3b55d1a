"""The many functions of the map kernel. `add` and its kin take that kernel through its shapes, so
these have one call each, and ops/test_functions.py tries their values."""

import math

import numpy as np

from specs.common import EMPTY, product, promoted
from specs.spec import Args, OpSpec, no_samples
from support import devices, dtypes
from support.checks import Estimate

# Whole vectors of any width, so that one kernel on a device serves all of a function's tests.
SHAPE = (5, 16)
BOOL_AND_INTEGERS = [np.dtype(bool), *dtypes.INTEGERS]


def allowed_ulps(dtype):
    """A device has OpenCL's bounds, of which that of `pow` is the loosest."""
    return 1 if dtype in dtypes.HALVES else 4 if devices.on_host() else 16


def _exact_on_the_host(dtype):
    return 0 if devices.on_host() else allowed_ulps(dtype)


def _spec(name, reference, taken, arity=1, **fields):
    fixed = "" if np.dtype("f4") in taken else ", dtype='i4'"
    with np.errstate(divide="ignore"):  # atanh(1) is infinite.
        result = reference(*[np.ones(1, "i4" if fixed else "f4")] * arity).dtype
    operand = f"a(2, 3{fixed})"
    out = "a(2, 3, dtype='?')" if result.kind == "b" else operand
    usual = {
        "example": lambda make: Args(*(make(*SHAPE) for _ in range(arity))),
        "fuzzed": [", ".join([*[operand] * arity, f"out={out}"])],
        "operands": ["x"] if arity == 1 else ["a", "b"],
        "small_samples": no_samples,
        "empty_samples": lambda make: [Args(*[make(*EMPTY)] * arity)],
        "is_minor": True,
    }
    return OpSpec(name, reference, taken, **usual | fields)


def _float_dtype(*operands):
    dtype = promoted(*operands)[0]
    return dtype if dtypes.is_float(dtype) else np.result_type(dtype, np.float16)


def _widest(x):
    """NumPy's own float64 functions may be 4 ulp off, so long doubles check that dtype."""
    x = np.asarray(x)
    is_narrow = x.dtype.itemsize <= (4 if dtypes.is_float(x.dtype) else 2)
    return x.astype(np.float64).astype(np.float64 if is_narrow else np.longdouble)


def _real(function):
    """Return the reference of a function that gives integers the narrowest float to hold them."""

    def reference(*operands):
        dtype = _float_dtype(*operands)
        result = function(*(_widest(np.asarray(x).astype(dtype)) for x in operands))
        return np.asarray(result).astype(np.float64).astype(dtype)

    return reference


def _as_numpy(function):
    """Return a reference that is NumPy's function, with half types computed in float32."""

    def reference(*operands):
        dtype, *wide = promoted(*operands)
        result = np.asarray(function(*wide))
        return result.astype(dtype) if dtypes.is_float(result.dtype) else result

    return reference


def _keeping_integers(function):
    return _as_numpy(lambda x, *rest: function(x) if x.dtype.kind == "f" else x.copy())


def _square(x):
    return product(x, x) if x.dtype.kind == "c" else np.square(x)


def _reciprocal(x):
    if x.dtype.kind == "f":
        return 1 / x
    return np.where((x == 1) | (x == -1), x, 0).astype("i1" if x.dtype == bool else x.dtype)


def power(a, b):
    if dtypes.is_float(promoted(a, b)[0]):
        dtype, *wide = promoted(a, b)
        # For one exponent of 0.5 NumPy takes a square root, which differs at minus infinity.
        return _real(np.power)(*(x.astype(dtype, order="C") for x in np.broadcast_arrays(*wide)))
    _, a, b = promoted(a, b)
    if a.dtype.kind != "i":
        return np.asarray(np.power(a, b))
    whole = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (a != 1) & (a != -1), 0, whole)


def _sigmoid(x):
    power = np.exp(-np.abs(x))
    return np.where(x < 0, power, 1) / (1 + power)


def _normal_distribution(x):
    z = -x / np.sqrt(x.dtype.type(2))
    near = z.astype(np.float64)
    # In the tail, the rounding of the argument alone would cost hundreds of ulp.
    slope = 2 / math.sqrt(math.pi) * np.exp(-z * z)
    rest = np.nan_to_num(slope * (z - near))
    return (np.vectorize(math.erfc, otypes=["f8"])(near) - rest) / 2


def _gated(x, gate, is_relative):
    """Estimate `x * gate(x)`. Unless `is_relative`, the gate's error is absolute below zero."""
    dtype = _float_dtype(x)
    wide, info = _widest(x), np.finfo(dtypes.accumulator(dtype))
    exact = np.asarray(wide * gate(wide)).astype(np.float64)
    size = np.abs(exact if is_relative else wide).astype(np.float64)
    ulps = allowed_ulps(dtypes.accumulator(dtype)) + 1
    # A gate that is subnormal has lost digits in the reference.
    return Estimate(exact, ulps * float(info.eps) * size + 32 * info.smallest_subnormal, dtype)


def _tanh_gate(x):
    factor = np.sqrt(2 / np.arccos(x.dtype.type(-1)))
    return _sigmoid(2 * factor * (x + x.dtype.type("0.044715") * x**3))


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return _gated(x, _tanh_gate, is_relative=False)
    return _gated(x, _normal_distribution, devices.on_host())


def silu(x):
    return _gated(x, _sigmoid, devices.on_host())


MATH = {
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "log2", "log10"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sinh", "cosh", "tanh"]},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}
ANY = dtypes.BOOL_AND_REAL

SPECS = [
    *[_spec(name, _real(f), ANY, tolerance=allowed_ulps) for name, f in MATH.items()],
    _spec("gelu", gelu, ANY, fuzzed=["a(2, 3), 'tanh', out=a(2, 3)"]),
    _spec("silu", silu, ANY),
    _spec("atan2", _real(np.arctan2), ANY, 2, tolerance=allowed_ulps),
    _spec("pow", power, ANY, 2, tolerance=allowed_ulps),
    _spec("reciprocal", _as_numpy(_reciprocal), ANY, tolerance=_exact_on_the_host),
    _spec("floor_divide", _as_numpy(np.floor_divide), ANY, 2, tolerance=_exact_on_the_host),
    *[_spec(name, _as_numpy(getattr(np, name)), dtypes.REAL) for name in ["negative", "sign"]],
    *[
        _spec(name, _keeping_integers(getattr(np, name)), ANY)
        for name in ["floor", "ceil", "trunc"]
    ],
    _spec("round", _keeping_integers(np.rint), ANY, fuzzed=["a(2, 3), 1, out=a(2, 3)"]),
    *[
        _spec(name, _as_numpy(getattr(np, name)), ANY)
        for name in ["abs", "isnan", "isinf", "isfinite", "logical_not"]
    ],
    *[
        _spec(name, _as_numpy(getattr(np, name)), ANY, 2)
        for name in ["remainder", "fmod", "logical_and", "logical_or", "logical_xor"]
    ],
    _spec("square", _as_numpy(_square), ANY + dtypes.COMPLEX),
    _spec("bitwise_invert", _as_numpy(np.invert), BOOL_AND_INTEGERS),
    *[
        _spec(f"bitwise_{name}", _as_numpy(getattr(np, f"bitwise_{name}")), BOOL_AND_INTEGERS, 2)
        for name in ["and", "or", "xor", "left_shift", "right_shift"]
    ],
]
