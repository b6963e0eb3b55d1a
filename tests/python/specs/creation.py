"""Zeros, ones and ranges. Most name their dtype, and so are the same call for any maker."""

import numpy as np

from specs.common import EMPTY
from specs.spec import Args, OpSpec, no_samples
from support import dtypes

SPECS = [
    *[
        OpSpec(
            name,
            getattr(np, name),
            dtypes.MOVEMENT,
            example=lambda make: Args((37, 4), "f4"),
            fuzzed=["(2, 3), 'f4', device='cpu', out=a(2, 3)", "3"],
            operands=[],
            empty_samples=lambda make: [Args(EMPTY, "f4")],
        )
        for name in ["zeros", "ones"]
    ],
    OpSpec(
        "ones_like",
        np.ones_like,
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 4), "f4"),
        fuzzed=["a(2, 3), 'f4', device='cpu', out=a(2, 3)", "a(2, 3)"],
        empty_samples=lambda make: [Args(make(*EMPTY))],
    ),
    OpSpec(
        "full_like",
        np.full_like,
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 4), make(4)),
        fuzzed=["a(2, 3), 1.5, 'f4', device='cpu', out=a(2, 3)", "a(2, 3), a(3)"],
        empty_samples=lambda make: [Args(make(*EMPTY), 2)],
    ),
    OpSpec(
        "arange",
        np.arange,
        dtypes.MOVEMENT,
        example=lambda make: Args(0.625, 37, 0.5, dtype="f4"),
        fuzzed=["1, 7, 2, dtype='f4', device='cpu', out=a(3)", "5"],
        operands=[],
        small_samples=no_samples,  # It launches no kernel.
        empty_samples=lambda make: [Args(3, 1, dtype="i4")],
    ),
]
