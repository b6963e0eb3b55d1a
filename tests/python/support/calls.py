"""Calls of ops as values, for tests of the rules that all ops share."""

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

import opkiln as ok
from specs import SPECS, ops_where
from specs.spec import Maker
from support import devices, dtypes, strategies, subnormals
from support.checks import GuardedOutput, assert_matches, assert_result
from support.windows import GeometryError

OPS_WITH_OUT = ops_where(lambda spec: spec.has_out)


def public_names():
    """Return `__all__`, and the names that it leaves out since they are Python's builtins."""
    return [*ok.__all__, "abs", "all", "any", "compile", "max", "min", "pow", "round", "sum"]


class Call:
    """A call with operands on the host. It runs on the device of the `device` fixture, if any."""

    def __init__(self, op, *args, **kwargs):
        self.op, self.args, self.kwargs = op, args, kwargs

    @classmethod
    def of(cls, op, arguments):
        return cls(op, *arguments.args, **arguments.kwargs)

    @property
    def spec(self):
        return SPECS[self.op]

    def _named_arguments(self):
        return dict(zip(self.spec.parameters, self.args, strict=False)) | self.kwargs

    def replacing(self, **values):
        """Return this call with other values for some parameters, positional ones included."""
        names = self.spec.parameters[: len(self.args)]
        args = [values.pop(name, old) for name, old in zip(names, self.args, strict=True)]
        return Call(self.op, *args, **self.kwargs | values)

    def with_operands(self, change):
        """Return this call with `change(x)` for each operand. A scalar beside others stays."""

        def change_array(x):
            return x if x is None or np.isscalar(x) else change(x)

        given, changed = self._named_arguments(), {}
        for name in self.spec.operands:
            if name.startswith("*"):
                changed[name[1:]] = [change_array(x) for x in given[name[1:]]]
            elif name in given:
                is_alone = len(self.spec.operands) == 1
                changed[name] = (change if is_alone else change_array)(given[name])
        return self.replacing(**changed)

    def operands(self):
        """Return the operands in one list, in the order in which `with_operands` changes them."""
        found = []
        self.with_operands(found.append)
        return found

    def _arguments(self):
        """Return the arguments, with the operands on the current device."""
        if devices.on_host():
            return self.args, self.kwargs
        if not self.spec.operands:
            return self.args, self.kwargs | {"device": devices.current()}
        placed = self.with_operands(devices.placed)
        return placed.args, placed.kwargs

    def launch(self, **more):
        """Return what the op returns, where it is."""
        args, kwargs = self._arguments()
        return self.spec.function(*args, **kwargs, **more)

    def run(self, **more):
        return devices.fetched(self.launch(**more))

    def expected(self):
        return self.spec.expected(*self.args, **self.kwargs)

    def explain(self, **more):
        args, kwargs = self._arguments()
        return ok.explain(self.spec.function, *args, **kwargs, **more)

    def excused(self, result, expected):
        """Return `result` without the differences that come of a device's flushing subnormals."""
        if not (self.spec.computes and devices.flushes("f4") and isinstance(result, np.ndarray)):
            return result
        operands = [x for x in self.operands() if isinstance(x, np.ndarray | np.generic)]
        has_subnormals = any(subnormals.flushed(x).tobytes() != x.tobytes() for x in operands)
        other = self.with_operands(subnormals.flushed).expected() if has_subnormals else expected
        return subnormals.excused(result, expected, other)

    def check(self, expected=None):
        """Compare with `expected`, or else the reference. Arithmetic may give any NaN."""
        expected = self.expected() if expected is None else expected
        result = self.excused(self.run(), expected)
        assert_result(result, expected, self, any_nan=self.spec.computes)

    def check_between_sentinels(self, offset_items=0, expected=None):
        expected = self.expected() if expected is None else expected
        if not devices.on_host():
            return self.check_in_out(expected)
        out = GuardedOutput(expected, offset_items * expected.dtype.alignment)
        self.run(out=out.array)
        out.assert_holds(expected, self, any_nan=self.spec.computes)

    def check_in_out(self, expected):
        """Write over sentinels, which show any item that is left unwritten."""
        out = devices.placed(GuardedOutput(expected).array)
        assert self.launch(out=out) is out
        result = self.excused(devices.fetched(out), expected)
        assert_matches(result, expected, self, any_nan=self.spec.computes)

    def __repr__(self):
        words = [
            *map(_describe, self.args),
            *(f"{k}={_describe(v)}" for k, v in self.kwargs.items()),
        ]
        return f"{self.op}({', '.join(words)})"


def _describe(value):
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)} with strides {value.strides}"
    return repr(value)


def is_eager_kernel(name):
    """Only programs and models reach the others, and their tests cover those."""
    graph_only = "winograd", "bfloat16", "scatter", "integer_conv", "block_matmul"
    return not any(word in name for word in graph_only)


def launched_kernels(explanation):
    """Return the "kernel.candidate" names that `explain` says would run."""
    lines = [line for line in explanation.splitlines() if line and not line[0].isspace()]
    return [line.split()[0].rstrip(":") for line in lines]


def example(op, make=None):
    """Return the example of `op`, by default on random values of its usual dtype."""
    return Call.of(op, SPECS[op].example(make or Maker(SPECS[op].usual_dtype)))


def _ops_for(dtype):
    return ops_where(lambda spec: spec.returns == "new arrays" and spec.takes(dtype))


def examples(make):
    """Return the example of each op that takes `make`'s dtype, and always makes new arrays."""
    return [example(op, make) for op in _ops_for(make.dtype)]


def samples(dtype):
    """Return calls whose shapes and layouts, between them, suit every kernel candidate."""
    return [Call.of(op, args) for op in _ops_for(dtype) for args in SPECS[op].samples(Maker(dtype))]


def small_samples(dtype):
    """Return calls that take each device kernel's branches and vector widths, with few items."""
    calls = []
    for op in _ops_for(dtype):
        spec, make = SPECS[op], Maker(dtype)
        arguments = spec.small_samples(make) if spec.small_samples else [spec.example(make)]
        calls += [Call.of(op, args) for args in arguments]
    return calls


@st.composite
def calls_and_results(draw, op, *, any_layout=False, mixed_with=()):
    """A valid call and its reference result. Operands are dense and of one dtype by default."""
    spec = SPECS[op]
    if mixed_with or not spec.computes:
        dtype = draw(st.sampled_from(mixed_with or spec.dtypes))
    else:
        dtype = draw(strategies.computed_dtypes(list(filter(spec.is_worth_building, spec.dtypes))))

    def values(shape):
        own = draw(st.sampled_from(mixed_with)) if mixed_with else dtype
        return dtypes.random_array(make.rng, shape, own)

    def convert(x):
        return draw(strategies.layouts_for(x.dtype))(x) if any_layout else x

    make = Maker(dtype, values=values, convert=convert, seed=draw(st.integers(0, 2**16)))
    call = Call.of(op, spec.drawn(draw, make))
    try:
        return call, call.expected()
    except GeometryError:
        reject()
