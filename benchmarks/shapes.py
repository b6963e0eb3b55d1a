"""A new input shape on every call, as a server meets them: `python -m benchmarks.shapes`.

It times all-MiniLM-L6-v2, from the Hugging Face hub, beside ONNX Runtime on sentences of 64
lengths. Then it times planning alone, on a graph of 500 nodes.
"""

import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import THREADS

LENGTHS = [9 + i * 37 % 64 for i in range(64)]
ROUNDS = 3
NODE_COUNT = 500


def seconds_of(run: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def load(library: str, path: str) -> Callable[[dict[str, Any]], Any]:
    if library == "opkiln":
        import opkiln.onnx

        opkiln.set_num_threads(THREADS)
        return opkiln.onnx.load(path).run

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def serve(library: str, path: str) -> tuple[float, float]:
    """In a new process, return the mean seconds of the calls after the first, and the peak MiB."""
    run, rng = load(library, path), np.random.default_rng(0)
    sentences = [rng.integers(1000, 30000, (1, length)) for length in LENGTHS]
    feeds = [{"input_ids": x, "attention_mask": x**0, "token_type_ids": 0 * x} for x in sentences]
    _, *seconds = (seconds_of(run, feed) for feed in feeds)
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return statistics.mean(seconds), int(kib) / 1024


def time_sentences() -> None:
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    turns: dict[str, list[tuple[float, float]]] = {"opkiln": [], "ort": []}
    for library in [*turns] * ROUNDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            turns[library].append(process.submit(serve, library, path).result())
    for library, figures in turns.items():
        seconds, peak = min(figures)
        print(f"MiniLM, {library:8}{seconds * 1e3:7.2f} ms a call{peak:6.0f} MiB at the peak")
    print(f"ratio {min(turns['ort'])[0] / min(turns['opkiln'])[0]:.2f}x")


def time_planning() -> None:
    """Planning is what a shape's first call takes beyond its second."""
    import onnx.parser

    import opkiln.onnx

    # Each node launches a kernel of its own.
    kinds = ["Softmax({0})", "MatMul({0}, w)", "Sigmoid({0})", "Concat <axis=0> ({0}, empty)"]
    nodes = (f"v{i + 1} = " + kinds[i % len(kinds)].format(f"v{i}") for i in range(NODE_COUNT))
    model = opkiln.onnx.load(
        onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 18]>'
            f"g (float[n, 2] v0) => (float[n, 2] v{NODE_COUNT})"
            f"<float[2, 2] w = {{1, 2, 3, 4}}, float[0, 2] empty = {{}}> {{ {' '.join(nodes)} }}"
        )
    )
    inputs = (np.ones((length, 2), np.float32) for length in LENGTHS)
    planning = statistics.median(seconds_of(model, x) - seconds_of(model, x) for x in inputs)
    print(f"planning {NODE_COUNT} nodes: {planning * 1e3:.2f} ms a shape")


if __name__ == "__main__":
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    time_sentences()
    time_planning()
