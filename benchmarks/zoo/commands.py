"""`check`, `speed` and `shapes`. Each prints a table, and returns whether all went well."""

import contextlib
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import numpy as np

from benchmarks import runner
from benchmarks.process import Worker, WorkerError
from benchmarks.timing import NOISY_CORES, Row
from benchmarks.zoo.engines import PEERS, Array, Feed
from benchmarks.zoo.models import MODELS, STREAMS, Size, checked_error, fetched, reference
from benchmarks.zoo.planning import NODE_COUNT, planning_seconds

SLICE_SECONDS = 0.1
STREAM_ROUNDS = 3


class Engine(Worker):
    """A worker for one model."""

    def __init__(self, engine: str, name: str, args: Namespace) -> None:
        super().__init__(engine, args.device, "benchmarks.zoo.worker", args.threads)
        self.name = name

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def call(self, feeds: Sequence[Feed], want: Sequence[Array]) -> tuple[list[float], float]:
        """Return each call's seconds, and the last one's error from `want`."""
        with tempfile.TemporaryDirectory() as folder:
            *inputs, outputs = (str(Path(folder, f"{i}.npz")) for i in range(len(feeds) + 1))
            for path, feed in zip(inputs, feeds, strict=True):
                np.savez(path, allow_pickle=False, **feed)
            seconds = self.ask("call", str(fetched(self.name)), inputs, outputs)
            got = list(np.load(outputs).values())
        try:
            return seconds, checked_error(self.name, got, want)
        except ValueError as error:
            raise WorkerError(str(error)) from None


def label(size: Size) -> str:
    return "x".join(map(str, size))


def lead(times: dict[str, float]) -> float | None:
    """The faster peer's time over opkiln's, if both ran."""
    peers = [times[peer] for peer in PEERS if peer in times]
    return min(peers) / times["opkiln"] if peers and "opkiln" in times else None


def summarise(leads: list[float | None], goal: float) -> bool:
    known = [ratio for ratio in leads if ratio]
    figure = f"{geometric_mean(known):.2f}x" if known else "none"
    print(f"opkiln over the faster peer, in {len(known)} of {len(leads)}; geometric mean: {figure}")
    return 0 < len(known) == len(leads) and geometric_mean(known) >= goal


def check(names: list[str], args: Namespace) -> bool:
    passed = 0
    for name in names:
        notes = []
        # One loaded model meets every size.
        with contextlib.closing(Engine("opkiln", name, args)) as engine:
            try:
                for size in MODELS[name].sizes:
                    feed = MODELS[name].inputs(*size)
                    notes.append(f"{label(size)}:")
                    notes.append(f"{engine.call([feed], reference(name, feed))[1]:.1e}")
                verdict, passed = "ok", passed + 1
            except WorkerError as error:
                verdict, notes = "FAIL", [*notes, str(error)]
        print(f"{name:17}{verdict:6}{' '.join(notes)}", flush=True)
    print(f"{passed} of {len(names)}")
    return passed == len(names)


def race(name: str, size: Size, args: Namespace) -> float | None:
    """Print each engine's figures, and return opkiln's lead. A wrong answer is not timed."""
    feed = MODELS[name].inputs(*size)
    want = reference(name, feed)
    row: Row = {}
    with contextlib.ExitStack() as stack:
        engines = [
            stack.enter_context(contextlib.closing(Engine(e, name, args))) for e in args.engines
        ]
        loads = {}
        for engine in engines:
            try:
                (loads[engine],), _ = engine.call([feed], want)
            except WorkerError as error:
                row[engine.contender] = {"error": str(error)}
        entrants = [runner.Entrant(engine, 0, "", engine.contender) for engine in loads]
        runner.compete(list(loads), entrants, args.turns, SLICE_SECONDS, row)

        ratio = lead({engine: result["us"] for engine, result in row.items() if "us" in result})
        for engine in engines:
            result, line = (
                row[engine.contender],
                f"{name + ' ' + label(size):22}{engine.contender:10}",
            )
            if "error" in result:
                line += f"FAIL {result['error']:.60}"
            else:
                mark = "*" if result["noise"] >= NOISY_CORES else " "
                line += f"{result['us'] / 1e3:10.3f}{mark}{loads[engine] * 1e3:8.0f}"
                line += f"{engine.ask('peak_mib'):10.0f}"
                line += f"{ratio:7.2f}x" if ratio and engine.contender == "opkiln" else ""
            print(line, flush=True)
    return ratio


def speed(names: list[str], args: Namespace) -> bool:
    print(f"{'':32}{'ms':>10}{'load ms':>9}{'peak MiB':>10}{'ratio':>8}")
    cases = [(name, size) for name in names for size in MODELS[name].sizes[: MODELS[name].timed]]
    leads = [race(name, size, args) for name, size in cases]
    print("* other processes were using the CPU: do not trust")
    return summarise(leads, args.goal)


def stream(name: str, args: Namespace) -> float | None:
    """Print each engine's figures on new shapes, and return opkiln's lead."""
    feeds = [MODELS[name].inputs(*size) for size in STREAMS[name]]
    want = reference(name, feeds[-1])
    best: dict[str, tuple[float, float]] = {}
    errors = {}
    for contender in args.engines * STREAM_ROUNDS:
        with contextlib.closing(Engine(contender, name, args)) as engine:
            try:
                (_, *seconds), _ = engine.call(feeds, want)
                figures = mean(seconds), engine.ask("peak_mib")
                best[contender] = min(figures, best.get(contender, figures))
            except WorkerError as error:
                errors[contender] = f"FAIL {error!s:.60}"

    ratio = lead({engine: figures[0] for engine, figures in best.items() if engine not in errors})
    for contender in args.engines:
        line = (
            errors.get(contender) or f"{best[contender][0] * 1e3:10.2f}{best[contender][1]:10.0f}"
        )
        line += f"{ratio:7.2f}x" if ratio and contender == "opkiln" else ""
        print(f"{name:10}{contender:10}{line}", flush=True)
    return ratio


def shapes(names: list[str], args: Namespace) -> bool:
    if not (streamed := [name for name in names if name in STREAMS]):
        raise ValueError(f"shapes takes only {', '.join(STREAMS)}")
    print(f"{'':20}{'ms a call':>10}{'peak MiB':>10}{'ratio':>8}")
    leads = [stream(name, args) for name in streamed]
    print(f"planning {NODE_COUNT} nodes: {planning_seconds() * 1e3:.2f} ms a shape")
    return summarise(leads, args.goal)
