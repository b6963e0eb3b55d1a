"""Finding the candidates that accept each case, and comparing their results with the CPU's."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

import opkiln as ok
from opkiln import _core
from opkiln._cli.check.cases import CASES, MOVERS, Case
from opkiln._typing import HostArray, Result

# The most that `errors_of` may give, for each dtype of result. Other dtypes must be exact. That of
# float16 is two units in the last place, and the others leave room for long sums in any order.
TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-12}

# The kind of device whose candidates and launch shapes are used. None is the device's own.
Pretence: TypeAlias = Literal["cpu", "gpu"] | None


class Trial(NamedTuple):
    """A case on one candidate."""

    case: Case
    candidate: str
    pretence: Pretence
    has_long_indices: bool

    def __str__(self) -> str:
        return self.case.text + (" with 64-bit indices" if self.has_long_indices else "")


class Outcome(NamedTuple):
    trial: Trial
    error: float | None  # None if the trial raised.
    failure: str  # Empty if it agrees.


def kernel_of(candidate: str) -> str:
    return candidate.partition(".")[0]


def described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _forcing(trial: Trial) -> Iterator[None]:
    _core.pretend(
        gpu=trial.pretence == "gpu", cpu=trial.pretence == "cpu", huge=trial.has_long_indices
    )
    _core.prefer_kernel(trial.candidate)
    try:
        yield
    finally:
        _core.prefer_kernel(None)
        _core.pretend()


def _inputs_of(trial: Trial) -> list[HostArray]:
    # Each trial has a seed of its own. Otherwise a kernel that wrote nothing could pass, on the
    # last trial's answer in a recycled buffer.
    rng = np.random.default_rng(zlib.crc32(f"{trial.candidate} {trial}".encode()))
    return [x.draw(rng) for x in trial.case.inputs]


def _placed(case: Case, arrays: list[HostArray], device: ok.Device) -> list[Result]:
    pairs = zip(case.inputs, arrays, strict=True)
    return [array if x.stays_on_host else ok.asarray(array, device=device) for x, array in pairs]


def launches_of(trial: Trial, device: ok.Device) -> list[str]:
    """Return the launches of the trial's candidate, or none if it refuses.

    The only kernels that this builds are those that fill the results with zeros.
    """
    zeros = [np.zeros(x.shape, x.dtype) for x in trial.case.inputs]
    arrays = _placed(trial.case, zeros, device)
    with _forcing(trial):
        steps = _core.explain(lambda: trial.case.call(*arrays))
    own = (step for step in steps if step.startswith(f"{trial.candidate} on "))
    lines = (line.strip() for step in own for line in step.splitlines())
    return [line for line in lines if line.startswith("launches ")]


def _is_accepted(trial: Trial, device: ok.Device) -> bool:
    try:
        return bool(launches_of(trial, device))
    except Exception:
        return True  # `run` will report it.


def plan(candidate: str, device: ok.Device, pretence: Pretence = None) -> list[Trial]:
    """Return each case that `candidate` accepts, and the first again with 64-bit indices."""
    lacked = TOLERANCES.keys() - {dtype.name for dtype in device.dtypes}
    cases = CASES.get(kernel_of(candidate), [])
    offered = [
        Trial(case, candidate, pretence, has_long_indices=False)
        for case in cases
        if not any(x.dtype in lacked for x in case.inputs)
    ]
    accepted = [trial for trial in offered if _is_accepted(trial, device)]
    return accepted + [trial._replace(has_long_indices=True) for trial in accepted[:1]]


def errors_of(actual: HostArray, expected: HostArray) -> HostArray:
    """Return each difference over its expected size plus the root mean square of all of those.

    A sum whose terms cancel has an error that is relative to the terms, and not to itself. The
    cases' results are all finite, so a NaN counts as an infinite error.
    """
    wide = expected.astype(np.float64)
    scale = np.abs(wide) + (math.sqrt(np.mean(wide**2)) or 1)
    with np.errstate(invalid="ignore"):
        errors: HostArray = np.abs(actual - wide) / scale
    return np.where(np.isnan(errors), np.inf, errors)


def compare(actual: HostArray, expected: HostArray, *, is_moved: bool) -> tuple[float, str]:
    """Return the worst error, and what is wrong, if anything is."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf, (
            f"the result is {actual.dtype} {actual.shape}, "
            f"and the CPU's is {expected.dtype} {expected.shape}"
        )
    if is_moved or expected.dtype.name not in TOLERANCES:
        bits = f"V{expected.dtype.itemsize}"
        is_wrong = actual.view(bits) != expected.view(bits)
        error = math.inf if is_wrong.any() else 0.0
    else:
        errors = errors_of(actual, expected)
        is_wrong = errors > TOLERANCES[expected.dtype.name]
        error = float(errors.max())
    if not is_wrong.any():
        return error, ""
    first = tuple(np.argwhere(is_wrong)[0].tolist())
    return error, (
        f"{is_wrong.sum()} of {is_wrong.size} values differ; "
        f"the first, at {list(first)}, is {actual[first]!s} and the CPU's is {expected[first]!s}"
    )


def _on_host(results: Result) -> list[HostArray]:
    return list(map(ok.to_numpy, results if isinstance(results, list | tuple) else [results]))


def _doubt(trial: Trial, device: ok.Device) -> str:
    """Return why a right answer may not have come from the trial's candidate, if it may not."""
    try:
        if launches_of(trial, device):
            return ""
        why = "it refuses the case"
    except Exception as error:
        why = described(error)
    return f"the result agrees, but may be another candidate's: {why}"


def run(trial: Trial, device: ok.Device) -> Outcome:
    """Whatever the trial raises is its outcome, so that the others can go on."""
    arrays = _inputs_of(trial)
    is_moved = kernel_of(trial.candidate) in MOVERS
    try:
        expected = _on_host(trial.case.call(*arrays))
        with _forcing(trial):
            actual = _on_host(trial.case.call(*_placed(trial.case, arrays, device)))
        found = [compare(*pair, is_moved=is_moved) for pair in zip(actual, expected, strict=True)]
    except Exception as error:
        return Outcome(trial, None, described(error))
    errors, failures = zip(*found, strict=True)
    return Outcome(trial, max(errors), next(filter(None, failures), "") or _doubt(trial, device))
