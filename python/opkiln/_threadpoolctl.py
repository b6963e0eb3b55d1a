"""Shows our thread pool to threadpoolctl, without importing it.

threadpoolctl has no plugins to discover: a library calls its `register`. If it is not loaded yet,
a finder waits for its import.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opkiln import _core

MAX_THREADS = 1024  # The most that the compiled module takes.
_NAME = "threadpoolctl"


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # It came with release 3.2.
        return

    class OpkilnController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "opkiln"
        filename_prefixes = (os.path.basename(_core.__file__).lower(),)
        check_symbols = ("OpkilnVersion",)  # Other packages have a `_core` too.

        def get_num_threads(self) -> int:
            return _core.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # The limit is meant for every library in the process, so it must not raise here.
            _core.set_num_threads(max(1, min(num_threads, MAX_THREADS)))

        def get_version(self) -> str:
            return _core.version

    threadpoolctl.register(OpkilnController)


class _Loader:
    """Stands in for threadpoolctl's own loader until that has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _Finder:
    """Stays on `sys.meta_path`: a search need not lead to an import."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


def announce() -> None:
    main = sys.modules.get("__main__")
    if getattr(getattr(main, "__spec__", None), "name", None) == _NAME:  # python -m threadpoolctl
        _register(main)
    if sys.modules.get(_NAME):
        _register(__import__(_NAME))  # This waits for another thread that is still importing it.
    else:
        sys.meta_path.insert(0, _Finder())
