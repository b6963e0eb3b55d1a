"""Functions of ops that take arrays of any shape, and are traced once for each."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NoReturn, overload

import numpy as np

from opkiln import _core, _devices
from opkiln._errors import blaming, describe, prefixed, renamed
from opkiln._precision import Precision, code_of
from opkiln._program import Step, Trace
from opkiln._typing import Result

_MAX_TRACES = 64


def _is_array(value: object) -> bool:
    if isinstance(value, np.generic):  # It may be an axis or a size.
        return False
    return isinstance(value, _core.StandIn) or hasattr(type(value), "__dlpack__")


def _static_key(value: object, place: int | str) -> tuple[Any, ...]:
    """Tell apart values that are equal but may trace differently, such as 1, 1.0 and True."""
    if _is_array(value):  # One that hashes by identity would be frozen at its first values.
        raise TypeError(
            f"compile: argument {place!r} holds an array; pass each array as an argument of its own"
        )
    if isinstance(value, tuple):
        return type(value), *(_static_key(item, place) for item in value)
    if isinstance(value, frozenset):
        return type(value), frozenset(_static_key(item, place) for item in value)
    if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
        fields = (getattr(value, f.name) for f in dataclasses.fields(value) if f.compare)
        return value, *(_static_key(item, place) for item in fields)
    if isinstance(value, float | complex | np.inexact):  # -0.0 equals 0.0, and NaN not itself.
        return type(value), np.asarray(value).tobytes()
    return type(value), value


class Compiled:
    """What `compile` returns. Call it as you would the function."""

    def __init__(self, fn: Callable[..., Any], precision: int) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._resources = _core.Resources(precision)
        # There is no lock for a forked child to find held. Threads that meet a new signature at
        # once each trace it.
        self._traces: OrderedDict[Hashable, Trace] = OrderedDict()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {self._fn!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a compiled function cannot be pickled; compile it again")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Result:
        arrays, signature = self._read(args, kwargs)
        if signature is None:  # Another trace is under way, and takes these ops as its own.
            return self._fn(*args, **kwargs)
        trace = self._trace(signature, arrays, args, kwargs)
        try:
            return trace.run(tuple(arrays.values()))
        except Exception as error:
            raise renamed("compile", error) from None

    def profile(self, /, *args: Any, **kwargs: Any) -> list[Step]:
        """Time each step for these arguments, as `Program.profile` does."""
        arrays, signature = self._read(args, kwargs)
        if signature is None:
            raise TypeError("compile: stand-ins have no values to profile")
        return self._trace(signature, arrays, args, kwargs).profile(tuple(arrays.values()))

    @staticmethod
    def _read(
        args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[int | str, Any], Hashable | None]:
        """Return the arrays by position or keyword, and the signature unless one is a stand-in."""
        arrays: dict[int | str, Any] = {}
        signature: list[Hashable] = []
        device = None
        given: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        for place, value in given:
            if type(value) is not np.ndarray and not _is_array(value):
                signature.append((place, _static_key(value, place)))
                continue
            if isinstance(value, _core.StandIn):
                return arrays, None
            if isinstance(value, _core.Array):
                device = value.device
            elif type(value) is not np.ndarray:
                try:
                    value = _core.as_array(value, f"argument {place!r}")
                except Exception as error:
                    raise renamed("compile", error) from None
            arrays[place] = value
            dtype = value.dtype if value.dtype.isnative else value.dtype.newbyteorder("=")
            signature.append((place, value.shape, dtype))
        if device is not None:  # One number on the host goes with the others, as in an eager call.
            for place, value in arrays.items():
                if type(value) is np.ndarray and value.ndim == 0:
                    arrays[place] = _devices.asarray(value, device=device)
        return arrays, (device, *signature)

    def _trace(
        self,
        signature: Hashable,
        arrays: dict[int | str, Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Trace:
        try:
            trace = self._traces.get(signature)
        except TypeError:
            _refuse_unhashable({**dict(enumerate(args)), **kwargs}, arrays)
            raise
        if trace is not None:
            with contextlib.suppress(KeyError):  # Another thread has just dropped it.
                self._traces.move_to_end(signature)
            return trace

        def call(*stand_ins: Any) -> Any:
            given = dict(zip(arrays, stand_ins, strict=True))
            positional = (given.get(i, value) for i, value in enumerate(args))
            return self._fn(*positional, **{k: given.get(k, v) for k, v in kwargs.items()})

        trace = Trace("compile", call, tuple(arrays.values()), self._resources)
        self._traces[signature] = trace
        while len(self._traces) > _MAX_TRACES:
            self._traces.popitem(last=False)
        return trace


def _refuse_unhashable(arguments: dict[Any, Any], arrays: dict[int | str, Any]) -> None:
    for place, value in arguments.items():
        try:
            hash(None if place in arrays else value)
        except TypeError:
            error = TypeError(
                f"argument {place!r} is {describe(value)}; it must be an array or be hashable"
            )
            raise prefixed("compile", error) from None


@overload
def compile(fn: Callable[..., Any], /, *, precision: Precision = ...) -> Compiled: ...
@overload
def compile(*, precision: Precision) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(fn: Any = ..., /, *, precision: Precision = "default") -> Any:
    """Return `fn` as a function that runs its ops as a program, on arrays of any kind.

    `fn` is traced, as by `Program`, once for each new signature: the shapes, dtypes and device of
    the array arguments, and the types and values of the others. The last 64 traces are kept.

    An array argument is a NumPy array, an Array or a DLPack tensor, by position or by keyword. Any
    other, a NumPy scalar included, reaches `fn` as it is and must be hashable. A tuple may not hold
    arrays.

    The arrays that `fn` closes over are read when it is traced. All traces hold those with equal
    contents once, and their packed forms once. One on the host follows the arguments to their
    device.

    The result has `profile(*args, **kwargs)`, and works with `explain`, as a program does. Called
    on stand-ins, it just calls `fn`. `precision` is as in `Program`. Without `fn`, it returns a
    decorator.

    Examples
    --------
    >>> import opkiln as ok
    >>> @compile
    ... def scaled_relu(x, factor):
    ...     return ok.relu(ok.multiply(x, factor))
    >>> scaled_relu(np.array([-1.0, 2.0]), 3), scaled_relu(np.ones((1, 1), np.uint8), 7)
    (array([0., 6.]), array([[7]], dtype=uint8))
    """
    with blaming("compile", {}):
        code = code_of(precision)
    if fn is ...:
        return functools.partial(compile, precision=precision)
    if not callable(fn):
        raise TypeError(f"compile: fn is {describe(fn)}; it must be callable")
    return Compiled(fn, code)
