"""Functions of one or two items. `unary` and `binary` give the spec of any such op."""

import numpy as np

from specs.common import EMPTY, MATRICES, SMALL_WIDTHS, broadcast_from, product, promoted
from specs.spec import Args, OpSpec
from support import dtypes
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


SPECS = [
    binary("add", add, dtypes.ARITHMETIC),
    binary(
        "multiply", multiply, dtypes.ARITHMETIC, example=lambda make: Args(make(37, 1), make(37, 4))
    ),
]
