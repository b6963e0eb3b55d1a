"""What the shared tests need to know about an op."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import ml_dtypes
import numpy as np

import opkiln as ok
from support import devices, dlpack, dtypes, layouts
from support.checks import Estimate


class Args:
    """The arguments of a call, without the op, so that a family can share them."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs


class Maker:
    """Supplies the arrays of a sample. The spec chooses their shapes, and the test all else.

    `values(shape)` gives an array of `dtype`, by default of random finite values. `convert` then
    turns every array, masks and indices included, into what the op is passed: another layout, a
    nested list, a PyTorch tensor.
    """

    def __init__(self, dtype, *, values=None, convert=None, seed=0):
        self.dtype, self.rng = np.dtype(dtype), np.random.default_rng(seed)
        self._values = values or (lambda shape: dtypes.random_array(self.rng, shape, self.dtype))
        self._convert = convert or (lambda x: x)

    def __call__(self, *shape):
        """An array of the dtype under test."""
        return self._convert(self._values(shape))

    def mask(self, *shape):
        """Random bools, whatever the dtype under test."""
        return self._convert(dtypes.random_array(self.rng, shape, bool))

    def indices(self, *shape, below, dtype="i8"):
        """Random integers from 0 to `below - 1`, whatever the dtype under test."""
        return self._convert(np.asarray(self.rng.integers(0, below, shape), dtype))


Samples = Callable[[Maker], Iterable[Args]]


def no_samples(*_):
    return []


@dataclasses.dataclass(frozen=True)
class OpSpec:
    """An op's description. A field that is left out only skips the tests that it feeds."""

    name: str

    # The op in NumPy, with the op's own signature. Arrays reach it dense and in native byte order.
    # It alone decides the result's dtype. It returns an array to be matched, a sequence of them, or
    # an `Estimate` where the bound on the error depends on the inputs.
    reference: Callable[..., Any]

    # The dtypes that `make(...)` may have. The op must refuse the rest of `dtypes.MOVEMENT`. An op
    # that takes them all only moves data, so it must keep the bits of a NaN.
    dtypes: Sequence[np.dtype]

    # Calls that between them reach each of the op's kernel candidates on the CPU. They run on every
    # instruction set, thread count and device.
    samples: Samples = no_samples

    # How far a float result may be from the reference's, in ulp of the result's dtype: a number, or
    # a function of that dtype, which may ask `devices.on_host()`. Zero asks for the same bits.
    tolerance: float | Callable[[np.dtype], float] = 0

    _: dataclasses.KW_ONLY

    # One small, typical call, whose result is not empty and has a first axis of 2 or more. It is
    # tried with every layout, kind of input, `out` and float mode, in a Program, and in the soak.
    example: Callable[[Maker], Args]

    # Valid arguments as source text, which the fuzzer spoils. Together they use every parameter.
    # `a(2, 3)` is an array, and `a(2, 3, dtype='?')` one whose dtype is fixed. Items are -3 to 3.
    fuzzed: Sequence[str]

    # The parameters that live on the device and may be stand-ins. "*arrays" is a list of them.
    operands: Sequence[str] = ("x",)

    # Calls that take each branch of the device kernels, small enough for a simulator.
    # The default is the example.
    small_samples: Samples | None = None

    # Calls whose result has no items. They run on every device.
    empty_samples: Samples = no_samples

    # `drawn(draw, make)` gives any valid call, with Hypothesis's `draw`.
    drawn: Callable[[Callable[..., Any], Maker], Args] | None = None

    # Whether the arrays of a drawn call may each have another of the op's dtypes.
    promotes: bool = False

    # Calls on two float32 views of shape (rows, 4), by name. `out` will overlap both.
    overlapping: Mapping[str, Callable[[Any, Any], Args]] = dataclasses.field(default_factory=dict)

    # `in_place(x, other)` gives calls that must work with `out=x`, if their result has its dtype.
    # Both are matrices of floats. `x` is on the device already, and `other` is on the host.
    in_place: Callable[[Any, Any], Iterable[Args]] = no_samples

    # Whether other ops' tests reach the same kernel in every dtype. OpenCL builds a kernel for each
    # function and dtype, so the quick profile then gives it only float32 and int32.
    shares_its_kernel: bool = False

    # Whether it only adds a function to kernels that other ops take through their shapes and views.
    # The quick profile then gives OpenCL its usual dtype alone, and no device its views.
    is_minor: bool = False

    casts_into_out: bool = False

    returns: Literal["new arrays", "a read-only array", "a view", "shapes"] = "new arrays"

    @property
    def function(self):
        return getattr(ok, self.name)

    @functools.cached_property
    def parameters(self):
        return list(inspect.signature(self.function).parameters)

    @property
    def has_out(self):
        return "out" in self.parameters

    @property
    def takes_a_list(self):
        return any(name.startswith("*") for name in self.operands)

    @functools.cached_property
    def computes(self):
        return not all(map(self.takes, dtypes.MOVEMENT))

    @property
    def usual_dtype(self):
        return np.dtype(next(filter(self.takes, ["f4", "i4", *self.dtypes])))

    def takes(self, dtype):
        return np.dtype(dtype) in self.dtypes or self.dtypes is dtypes.MOVEMENT

    def is_worth_building(self, dtype):
        if self.is_minor and devices.saves_builds():
            return np.dtype(dtype) == self.usual_dtype
        is_spared = self.shares_its_kernel and devices.saves_builds()
        return not is_spared or np.dtype(dtype).name in ("float32", "int32")

    def expected(self, *args, **kwargs):
        with np.errstate(all="ignore"):
            result = self.reference(*_plain(args), **{k: _plain(v) for k, v in kwargs.items()})
            if isinstance(result, np.ndarray) and dtypes.is_float(result.dtype):
                ulps = self.tolerance(result.dtype) if callable(self.tolerance) else self.tolerance
                return _within_ulps(result, ulps) if ulps else result
            return result


def _plain(value):
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return layouts.values_of(value) if isinstance(value, np.ndarray | dlpack.Tensor) else value


def _within_ulps(result, ulps):
    info, exact = ml_dtypes.finfo(result.dtype), result.astype(np.float64)
    _, exponent = np.frexp(np.maximum(np.abs(exact), float(info.tiny)))
    return Estimate(exact, ulps * np.ldexp(float(info.eps), exponent - 1), result.dtype)
