"""The lock of a RunningAverage, which a fork neither leaves held nor lets split an update.

A child has only the thread that forked. So a fork first waits for the updates in progress, and the
child then replaces every lock, since its holder may be gone.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref


class AverageLock:
    """Hold `turn` to read the sums. To change them, hold `update` as well, and take it last.

    A fork takes only the `update` locks. Their holders wait for no other lock, so it cannot
    deadlock with a merge, which holds two turns.
    """

    def __init__(self) -> None:
        self.renew()
        with _registry_lock:
            _registry.add(self)

    def renew(self) -> None:
        self.turn = threading.Lock()
        self.update = threading.RLock()  # A signal handler may fork in the middle of an update.


_registry: weakref.WeakSet[AverageLock] = weakref.WeakSet()
_registry_lock = threading.RLock()
_forking = threading.local()  # `held` is what this thread has locked for its fork.


def _before_fork() -> None:
    _forking.held = held = contextlib.ExitStack()
    held.enter_context(_registry_lock)
    for lock in list(_registry):
        held.enter_context(lock.update)


def _after_fork_in_parent() -> None:
    # There is none if this module was imported by another hook of the same fork.
    vars(_forking).pop("held", contextlib.ExitStack()).close()


def _after_fork_in_child() -> None:
    # Ctrl-C can end the wait without stopping the fork. `Sums` then knows if it holds half an item.
    global _registry_lock
    _after_fork_in_parent()
    _registry_lock = threading.RLock()
    for lock in _registry:
        lock.renew()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
