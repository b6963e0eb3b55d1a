"""The runtimes. Each is imported on demand, so that a process holds only its own."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Runner = Callable[[Feed], Sequence[Array]]
Loader = Callable[[Path], Runner]


def opkiln_loader(device: str, threads: int) -> Loader:
    import opkiln.onnx

    def load(path: Path) -> Runner:
        model: Any = opkiln.onnx.load(path, device=device)
        return lambda feed: list(model.run(feed).values())

    opkiln.set_num_threads(threads)
    return load


def ort_loader(device: str, threads: int) -> Loader:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    cpu = ["CPUExecutionProvider"]
    return lambda path: partial(onnxruntime.InferenceSession(path, options, cpu).run, None)


def openvino_loader(device: str, threads: int) -> Loader:
    import openvino

    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(threads),
        "INFERENCE_PRECISION_HINT": "f32",  # Its default is bfloat16, where the processor has that.
    }

    def load(path: Path) -> Runner:
        model = openvino.Core().compile_model(path, "CPU", config)
        return lambda feed: list(model(feed).values())

    return load


# The device is opkiln's. The peers run on the CPU.
LOADERS = {"opkiln": opkiln_loader, "ort": ort_loader, "openvino": openvino_loader}
PEERS = ("ort", "openvino")
