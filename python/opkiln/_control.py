"""Threads, memory and introspection."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

from opkiln import _core
from opkiln._errors import describe


def set_num_threads(n: SupportsIndex) -> None:
    """Let each call in the process use up to `n` threads, the caller's included.

    Small calls use fewer. Results do not depend on it.
    """
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return the most threads that a call may use."""
    return _core.get_num_threads()


def empty_cache() -> None:
    """Give back the memory that waits for reuse, on the host and on devices.

    That is the workspaces of programs and models, and the buffers of freed results.
    """
    _core.empty_cache()


def explain(fn: Callable[..., object], /, *args: object, **kwargs: object) -> str:
    """Describe each kernel that `fn(*args, **kwargs)` would launch, and why faster ones refused.

    `fn` is an op, or a function that calls ops. The text is for people, and may change between
    releases.

    No kernel runs. Inside `fn`, ops check their arguments as usual, return zeros of the right shape
    and dtype, and leave `out` alone, so code that branches on their values may take another path.
    Ops that other threads call run normally, and so do a `RunningAverage`'s `add` and `merge`.
    """
    if not callable(fn):
        raise TypeError(f"explain: fn is {describe(fn)}; it must be callable")
    return "\n".join(_core.explain(lambda: fn(*args, **kwargs))) or "no kernel is launched"
