"""The `precision` of programs and models."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from opkiln._errors import describe

Precision: TypeAlias = Literal["default", "exact", "fast"]  # In the order of the C++ enum.


def code_of(precision: object) -> int:
    names = get_args(Precision)
    if not isinstance(precision, str):
        raise TypeError(f"precision is {describe(precision)}; it must be one of {names}")
    if precision not in names:
        raise ValueError(f"precision is {precision!r}; it must be one of {names}")
    return names.index(precision)
