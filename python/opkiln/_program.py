"""Functions of ops, recorded once and replayed without Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from opkiln import _core
from opkiln._errors import blaming, describe
from opkiln._precision import Precision, code_of
from opkiln._typing import ArrayLike, Result

_PROFILED_RUNS = 3


class Step(NamedTuple):
    """One launch of a program: its ops, its kernel, the shape of its output, and its time."""

    op: str
    kernel: str
    shape: tuple[int, ...]
    seconds: float


class Profile(list[Step]):
    """A list of steps that prints as a table."""

    def __repr__(self) -> str:
        total = sum(step.seconds for step in self)
        rows = [
            ("op", "kernel", "shape", "ms"),
            *((s.op, s.kernel, str(s.shape), f"{s.seconds * 1e3:.3f}") for s in self),
            ("total", "", "", f"{total * 1e3:.3f}"),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows
        )


def best_of_runs(run: Callable[[], list[tuple[str, str, tuple[int, ...], float]]]) -> Profile:
    runs = [run() for _ in range(_PROFILED_RUNS)]
    return Profile(Step(*min(times)) for times in zip(*runs, strict=True))


class Trace:
    """The ops that `fn` calls on stand-ins for `examples`, planned for those shapes.

    `owner` is what errors about the function itself call it. Traces with the same `shared` hold
    their constants and workspaces in common.
    """

    def __init__(
        self,
        owner: str,
        fn: Callable[..., Any],
        examples: tuple[ArrayLike, ...],
        resources: _core.Resources,
    ) -> None:
        self._owner = owner
        self._tape = _core.Tape(resources, owner == "compile")
        try:
            _core.unexplained(lambda: self._record(fn, examples))
        finally:
            self._tape.close()

    def _own(self, step: Callable[[_core.Tape, Any], Any], arrays: tuple[Any, ...]) -> Any:
        names = {"example_inputs": "arrays"} if self._owner == "compile" else {}
        with blaming(self._owner, names):
            return step(self._tape, arrays)

    def _record(self, fn: Callable[..., Any], examples: tuple[ArrayLike, ...]) -> None:
        returned = fn(*self._own(_core.stand_ins, examples))
        container = next((c for c in (tuple, list) if isinstance(returned, c)), None)
        self._container = container and getattr(type(returned), "_make", container)  # Named tuples.
        results = tuple(returned) if container else (returned,)
        for result in results:
            if not isinstance(result, _core.StandIn | _core.Array | np.ndarray):
                raise TypeError(
                    f"{self._owner}: fn returned {describe(result)}; it must return an array or a "
                    "tuple of arrays"
                )
        self._own(_core.finish_trace, results)

    def run(self, inputs: tuple[ArrayLike, ...]) -> Result:
        results = _core.replay(self._tape, inputs)
        return self._container(results) if self._container else results[0]

    def profile(self, inputs: tuple[ArrayLike, ...]) -> Profile:
        return best_of_runs(lambda: self._own(_core.profile, inputs))


class Program:
    """Record the ops that `fn` calls, to replay them on inputs like `example_inputs`.

    `fn` is called once, with stand-ins that have no values, but have the attributes, operators and
    indexing of an Array. It may pass them to ops, without `out`, and returns one result or a tuple
    or list of them. The other arrays that it gives to those ops are copied and frozen.

    A replay runs no Python. It fuses and packs what eager calls cannot, and allocates only its
    results. Several threads may call a program at once, and on the CPU so may a forked child.
    Ctrl-C stops it between two steps. It cannot be pickled.

    With `precision="exact"`, an output depends only on the inputs that it reads. With `"fast"`,
    products with constant weights may be taken in bfloat16.

    Examples
    --------
    >>> import opkiln as ok
    >>> layer = Program(lambda x: ok.relu(ok.linear(x, [[1.0, -1.0]])), np.zeros(1))
    >>> layer(np.array([3.0]))
    array([3., 0.])
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        /,
        *example_inputs: ArrayLike,
        precision: Precision = "default",
    ) -> None:
        if not callable(fn):
            raise TypeError(f"Program: fn is {describe(fn)}; it must be callable")
        with blaming("Program", {}):
            resources = _core.Resources(code_of(precision))
        self._trace = Trace("Program", fn, example_inputs, resources)

    def __call__(self, *inputs: ArrayLike) -> Result:
        """Return what `fn` would, in new arrays even if `fn` returned an input or a constant.

        The inputs may have any layout, but must have the examples' shapes, dtypes and device.
        Another is a ValueError, and another number of them a TypeError.
        """
        return self._trace.run(inputs)

    def profile(self, *inputs: ArrayLike) -> list[Step]:
        """Time each step, as its best of a few replays. The list prints as a table."""
        return self._trace.profile(inputs)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Program cannot be pickled; record it again from its function")
