"""Calls of ops as values, for tests of the rules that all ops share."""

import inspect
import itertools

import numpy as np

import opkiln as ok
from support import devices, dtypes, layouts, reference
from support.checks import GuardedOutput, assert_matches, assert_result

# The other ops only move data, and take any dtype.
COMPUTES_ON = {
    **dict.fromkeys(["add_n", "add", "multiply", "add_padded"], dtypes.ARITHMETIC),
    **dict.fromkeys(["relu", "clip", "max_pool2d"], dtypes.REAL),
    **dict.fromkeys(["softmax", "sigmoid", "hard_sigmoid", "hard_swish"], dtypes.FLOATS),
    **dict.fromkeys(["avg_pool2d", "depthwise_conv2d", "conv2d", "linear"], dtypes.FLOATS),
}
ACTIVATIONS = ("sigmoid", "hard_sigmoid", "hard_swish")
# By their own names, and not their aliases.
OPS = [
    name
    for name, op in inspect.getmembers(ok, inspect.isfunction)
    if op.__module__.endswith("_ops") and op.__name__ == name
]
OPS_WITH_OUT = [op for op in OPS if "out" in inspect.signature(getattr(ok, op)).parameters]


def takes(op, dtype):
    return op not in COMPUTES_ON or dtype in COMPUTES_ON[op]


def _place(x):
    """Python's and NumPy's scalars stay on the host."""
    return x if x is None or np.isscalar(x) else devices.placed(x)


class Call:
    """A call with operands on the host. It runs on the device of the `device` fixture, if any."""

    def __init__(self, op, *args, **kwargs):
        self.op, self.args, self.kwargs = op, args, kwargs

    def _arguments(self):
        """Return the arguments, with the operands on the current device."""
        args, kwargs = list(self.args), dict(self.kwargs)
        if devices.on_host():
            return args, kwargs
        if self.op in ("fill", "constant"):
            kwargs["device"] = devices.current()
        elif self.op in ("concat", "stack", "add_n", "add_padded"):
            args[0] = [_place(x) for x in args[0]]
        elif self.op in ("add", "multiply", "depthwise_conv2d", "conv2d", "linear"):
            args[:3] = map(_place, args[:3])
            if "bias" in kwargs:
                kwargs["bias"] = _place(kwargs["bias"])
        else:
            args[0] = devices.placed(args[0])
        return args, kwargs

    def launch(self, **more):
        """Return what the op returns, where it is."""
        args, kwargs = self._arguments()
        return getattr(ok, self.op)(*args, **kwargs, **more)

    def run(self, **more):
        return devices.fetched(self.launch(**more))

    def expected(self):
        return getattr(reference, self.op)(*self.args, **self.kwargs)

    def explain(self, **more):
        args, kwargs = self._arguments()
        return ok.explain(getattr(ok, self.op), *args, **kwargs, **more)

    def check(self, expected=None):
        """Compare with `expected`, or else the reference. Arithmetic may give any NaN."""
        expected = self.expected() if expected is None else expected
        assert_result(self.run(), expected, self, any_nan=self.op in COMPUTES_ON)

    def check_between_sentinels(self, offset_items=0, expected=None):
        expected = self.expected() if expected is None else expected
        if not devices.on_host():
            return self.check_in_out(expected)
        out = GuardedOutput(expected, offset_items * expected.dtype.alignment)
        self.run(out=out.array)
        out.assert_holds(expected, self, any_nan=self.op in COMPUTES_ON)

    def check_in_out(self, expected):
        """Write over sentinels, which show any item that is left unwritten."""
        out = devices.placed(GuardedOutput(expected).array)
        assert self.launch(out=out) is out
        assert_matches(devices.fetched(out), expected, self, any_nan=self.op in COMPUTES_ON)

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


def launched_kernels(explanation):
    """Return the "kernel.candidate" names that `explain` says would run."""
    lines = [line for line in explanation.splitlines() if line and not line[0].isspace()]
    return [line.split()[0].rstrip(":") for line in lines]


def one_call_per_op(make):
    """Return a call of each op that always makes new arrays. `make(shape)` supplies the inputs."""
    return [
        Call("concat", [make((37, 3)), make((37, 1))], 1),
        Call("stack", [make((37, 2)), make((37, 2))], -1),
        Call("split", make((37, 4)), [3], 1),
        Call("fill", (37, 4), make((4,))),
        Call("zeros_like", make((37, 4))),
        Call("tile", make((37, 2)), (2, 3)),
        Call("add_n", [make((37, 4)) for _ in range(3)]),
        Call("transpose", make((37, 2, 3)), (2, 0, 1)),
        Call("pad", make((37, 4)), (1, 2), constant_values=make((1,))),
        Call("add", make((37, 4)), make((4,))),
        Call("multiply", make((37, 1)), make((37, 4))),
        Call("add_padded", [make((37, 4)), make((37, 3))], 5),
        Call("relu", make((37, 4))),
        Call("clip", make((37, 4)), make((4,)), make((37, 1))),
        Call("softmax", make((37, 4))),
        Call("max_pool2d", make((2, 5, 7, 3)), 2),
        Call("avg_pool2d", make((2, 5, 7, 3)), 3, 2, "same"),
        Call("depthwise_conv2d", make((2, 5, 7, 3)), make((3, 3, 3)), make((3,)), padding=1),
        Call("conv2d", make((2, 5, 7, 3)), make((3, 2, 3, 4)), make((4,)), padding=1),
        Call("linear", make((37, 3)), make((3, 4)), make((4,))),
        Call("sigmoid", make((37, 4))),
        Call("hard_sigmoid", make((37, 4)), 0.2),
        Call("hard_swish", make((37, 4))),
    ]


def varied_calls(dtype):
    """Return calls whose shapes and layouts, between them, suit every kernel candidate."""
    rng = np.random.default_rng(0)

    def make(*shape):
        return dtypes.random_array(rng, shape, dtype)

    calls = [Call("zeros_like", make(1031))]
    calls += [Call("fill", (length,), make()) for length in (1, 67, 20011)]
    for rows in (1, 5, 2053):
        for widths in ([1, 1], [1, 1, 1], [1, 1, 1, 1], [3, 1], [2, 0, 5, 1], [40, 70]):
            calls.append(Call("concat", [make(rows, width) for width in widths], 1))
            calls.append(Call("split", make(rows, sum(widths)), np.cumsum(widths[:-1]), 1))
        calls += [Call("tile", make(rows, width), (2, 3)) for width in (1, 3, 40)]
        calls += [Call("fill", (rows, width), make(width)) for width in (3, 40)]
    calls += [
        Call("concat", [make(3, 700), make(1, 700), make(9, 700)], 0),
        Call("concat", [make(3, 2) for _ in range(70)], 1),
        Call("split", make(12, 700), 3),
        Call("split", make(3, 140), 70, 1),
        Call("tile", make(2, 3, 1, 4, 3), (2, 1, 3, 2, 2)),
        Call("transpose", make(2, 2053, 3), (0, 2, 1)),
    ]
    for layout in (layouts.sliced, layouts.backwards, layouts.transposed, layouts.broadcast):
        for width in (3, 70):
            x = layout(make(131, width))
            calls += [Call("tile", x, 1), Call("concat", [x, x], 1), Call("split", x, [2], 1)]
            calls += [Call("relu", x), Call("linear", x, make(width, 5))]
            if dtype in dtypes.ARITHMETIC:
                calls.append(Call("add_n", [x, make(131, width), x]))
    if dtype in dtypes.ARITHMETIC:
        for count in (1, 2, 8, 19):
            terms = [make(9001) for _ in range(count)]
            calls.append(Call("add_n", terms))
            if dtype not in dtypes.INTEGERS:
                calls.append(Call("add_n", terms, weights=rng.random(count).tolist()))
            if np.dtype(dtype).kind == "c":
                calls.append(Call("add_n", terms, weights=[2j] * count))
    calls += [*_elementwise_calls(make, dtype), *_softmax_calls(make), *_window_calls(make)]
    calls += [*_conv_calls(make), *(Call(op, make(37, 67)) for op in ACTIVATIONS)]
    return [call for call in calls if takes(call.op, dtype)]


def _elementwise_calls(make, dtype):
    for rows, width in [(1, 1), (1, 9001), (701, 3), (131, 16), (37, 67)]:
        x = make(rows, width)
        yield Call("add", x, make(rows, width))
        yield Call("add", make(rows, 1), make(width))
        yield Call("multiply", x, make(width))
        yield Call("multiply", make(rows, 1), x)
        yield Call("add_padded", [make(rows, width // 2), x], width + 1)
        yield Call("relu", x)
        yield Call("clip", x, make(), make())
        yield Call("clip", x, make(width), make(rows, 1))
        yield Call("transpose", x)
        yield Call("pad", x, (1, 2), constant_values=make(2))
        if dtype in dtypes.FLOATS:
            yield Call("relu", x, alpha=0.1, clip=6)
            yield Call("relu", x, alpha=make(width))
    yield Call("multiply", make(3, 5, 7, 9), make(3, 1, 1, 9))


def _softmax_calls(make):
    for shape in [(1, 1), (3, 5), (701, 2), (301, 10), (131, 16), (37, 31), (5, 1031), (2, 16385)]:
        yield Call("softmax", make(*shape))
    yield Call("softmax", make(70001))
    for shape in [(3, 5, 2), (2, 21, 67), (1, 300, 3), (1, 3, 1031)]:
        yield Call("softmax", make(*shape), 1)


def _window_calls(make):
    for channels in (3, 35):
        x = make(2, 9, 13, channels)
        for op in ("max_pool2d", "avg_pool2d"):
            yield Call(op, x, 2)
            yield Call(op, x, 3, 2, 1, ceil_mode=True)
            yield Call(op, x, (2, 3), 1, "same", dilation=2)
            yield Call(op, x, (9, 13))
            yield Call(op, make(1, 23, 29, channels), (23, 29))
        yield Call("max_pool2d", x, 3, 2, "same", return_indices=True)
        yield Call("max_pool2d", x, (9, 13), return_indices=True)
        yield Call("avg_pool2d", x, 3, 1, 1, count_include_pad=True)
        for size, stride in itertools.product((3, 5, 7), (1, 2)):
            operands = x, make(size, size, channels), make(channels)
            yield Call("depthwise_conv2d", *operands, stride=stride, padding="same")
        yield Call("depthwise_conv2d", x, make(3, 3, channels), padding=(0, 4), activation="relu6")
        yield Call("depthwise_conv2d", x, make(2, 4, channels, 3), dilation=2, activation="relu")


def _conv_calls(make):
    rgb, x = make(2, 9, 13, 3), make(1, 9, 13, 36)
    yield Call("conv2d", rgb, make(3, 3, 3, 20), make(20), stride=2, padding=1, activation="relu6")
    yield Call("conv2d", x, make(3, 3, 36, 68), make(68), padding="same")
    yield Call("conv2d", x, make(1, 1, 36, 19), activation="hard_swish")
    yield Call("conv2d", x, make(2, 3, 12, 12), dilation=2, groups=3, activation="relu")
    yield Call("linear", make(2, 700), make(700, 68), make(68))
