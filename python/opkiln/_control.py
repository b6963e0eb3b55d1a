"""Threads, memory and introspection."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

from opkiln import _core
from opkiln._errors import describe


def set_num_threads(n: SupportsIndex) -> None:
    """Let each call use up to `n` threads, the caller's included. Results do not depend on it."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return the most threads that a call may use."""
    return _core.get_num_threads()


def empty_cache() -> None:
    """Give the buffers that wait for reuse back to the system."""
    _core.empty_cache()


def explain(fn: Callable[..., object], /, *args: object, **kwargs: object) -> str:
    """Describe each kernel that `fn(*args, **kwargs)` would launch, and why faster ones refused.

    `fn` is an op, or a function that calls ops. No kernel runs: inside `fn` the ops return zeros,
    and leave `out` alone. The text is for people, and may change between releases.
    """
    if not callable(fn):
        raise TypeError(f"explain: fn is {describe(fn)}; it must be callable")
    return "\n".join(_core.explain(lambda: fn(*args, **kwargs))) or "no kernel is launched"
