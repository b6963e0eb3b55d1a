"""What the command says on standard error while it works."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

# Work that ends within the first interval shows nothing.
_REDRAW_SECONDS = 0.25
_ERASE_LINE = "\r\x1b[K"


def note(text: str) -> None:
    print(f"opkiln: note: {text}", file=sys.stderr)


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        return 80


@contextlib.contextmanager
def progress(status: Callable[[], str]) -> Iterator[None]:
    """On a terminal, show the time taken and `status()` on one line, and erase it at the end."""
    if not sys.stderr.isatty():
        yield
        return
    start, done = time.perf_counter(), threading.Event()

    def draw() -> None:
        line = ""
        while not done.wait(_REDRAW_SECONDS):
            # A line that wrapped could not be erased.
            line = f"[{time.perf_counter() - start:.1f} s] {status()}"[: _columns() - 1]
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
        if line:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
