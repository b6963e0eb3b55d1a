"""Calls of ops as values, for tests of the rules that all ops share."""

import numpy as np

import opkiln as ok
from support import dtypes, layouts, reference
from support.checks import GuardedOutput, assert_result

OPS_WITH_OUT = ("concat", "stack", "fill", "tile", "add_n")


class Call:
    def __init__(self, op, *args, **kwargs):
        self.op, self.args, self.kwargs = op, args, kwargs

    def run(self, **more):
        return getattr(ok, self.op)(*self.args, **self.kwargs, **more)

    def expected(self):
        return getattr(reference, self.op)(*self.args, **self.kwargs)

    def explain(self, **more):
        return ok.explain(getattr(ok, self.op), *self.args, **self.kwargs, **more)

    def check(self):
        assert_result(self.run(), self.expected(), self)

    def check_between_sentinels(self, offset_items=0):
        expected = self.expected()
        out = GuardedOutput(expected, offset_items * expected.dtype.alignment)
        self.run(out=out.array)
        out.assert_holds(expected, self)

    def __repr__(self):
        words = [*map(_describe, self.args), *(f"{k}={v}" for k, v in self.kwargs.items())]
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
    """Return a call of each op that makes arrays. `make(shape)` supplies the inputs."""
    return [
        Call("concat", [make((37, 3)), make((37, 1))], 1),
        Call("stack", [make((37, 2)), make((37, 2))], -1),
        Call("split", make((37, 4)), [3], 1),
        Call("fill", (37, 4), make((4,))),
        Call("zeros_like", make((37, 4))),
        Call("tile", make((37, 2)), (2, 3)),
        Call("add_n", [make((37, 4)) for _ in range(3)]),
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
    ]
    for layout in (layouts.sliced, layouts.backwards, layouts.transposed, layouts.broadcast):
        for width in (3, 70):
            x = layout(make(131, width))
            calls += [Call("tile", x, 1), Call("concat", [x, x], 1), Call("split", x, [2], 1)]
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
    return calls
