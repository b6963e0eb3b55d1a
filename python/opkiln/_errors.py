"""The exceptions that bad input raises, and the wording of their messages."""

from __future__ import annotations

import re
import reprlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

from numpy.exceptions import AxisError


class DeviceError(RuntimeError):
    """A device's driver has failed."""

    __module__ = "opkiln"


_BAD_INPUT = AxisError, IndexError, TypeError, ValueError, OverflowError, MemoryError, DeviceError


class _StandInAttributeError(TypeError, AttributeError):
    """A misuse like any other, that `hasattr` understands."""


def refuse_stand_in(attribute: str | None = None) -> NoReturn:
    advice = "while a function is traced, a stand-in has no values; give it to opkiln's ops"
    if attribute is None:
        raise TypeError(advice)
    raise _StandInAttributeError(f"{advice}; it has no {attribute!r}")


def describe(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 1000:
        return f"an integer of {value.bit_length()} bits"
    if type(value).__module__ == "opkiln" and hasattr(value, "device"):
        return f"an array on {value.device}"
    try:
        shown = reprlib.repr(value)
    except ValueError:  # It holds an integer that Python will not print.
        shown = "a value too long to show"
    return f"{shown} ({type(value).__name__})"


def prefixed(prefix: str, error: BaseException) -> BaseException:
    """Return an error about bad input with `prefix` before its message, and any other as it is."""
    for kind in _BAD_INPUT:
        if isinstance(error, kind):
            blamed = kind(f"{prefix}: {error}")
            blamed.__cause__ = error.__cause__
            blamed.__suppress_context__ = True
            return blamed
    return error


def renamed(op: str, error: BaseException, arguments: Mapping[str, str] = {}) -> BaseException:
    """Put `op` on an error, in place of the name of the compiled function that raised it.

    `arguments` maps that function's names for its arguments to those of `op`.
    """
    inner, _, message = str(error).partition(": ")
    if message and (inner in ("asarray", "Program") or hasattr(sys.modules["opkiln._core"], inner)):
        for old, new in arguments.items():
            message = re.sub(rf"(?<!has )\b{old}(?=\[| is | has | have | of shape )", new, message)
        error = type(error)(message)
    return prefixed(op, error)


@contextmanager
def blaming(op: str, arguments: Mapping[str, str] = {}) -> Iterator[None]:
    """Raise any error as `renamed`. It takes a microsecond, so a quick call uses `try` instead."""
    try:
        yield
    except Exception as error:
        raise renamed(op, error, arguments) from None


def axis_error(axis: int, rank: int, op: str) -> AxisError:
    return AxisError(axis, rank, op)


def refuse_axis(axis: object) -> NoReturn:
    raise AxisError(f"axis {describe(axis)} is out of bounds")
