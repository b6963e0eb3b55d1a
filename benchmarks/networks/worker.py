"""The process in which one library loads and runs one network.

It speaks as `benchmarks.worker` does. A library is imported on demand, so that the memory of a
process is that library's alone.
"""

import os
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from benchmarks.networks.exports import MODEL, PHOTO, STATE
from benchmarks.timing import time_us
from benchmarks.worker import serve

Network = Callable[[Any], Any]  # From a batch of images to its logits, both in NumPy.
Loader = Callable[[Path], Network]


class Loaded(TypedDict):
    seconds: float
    logits: list[float]


def opkiln_loader(device: str, threads: int) -> Loader:
    import opkiln.onnx

    opkiln.set_num_threads(threads)
    return lambda folder: opkiln.onnx.load(folder / MODEL, device=device)


def ort_loader(device: str, threads: int) -> Loader:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL

    def load(folder: Path) -> Network:
        session = onnxruntime.InferenceSession(folder / MODEL, options, ["CPUExecutionProvider"])
        name = session.get_inputs()[0].name
        return lambda x: session.run(None, {name: x})[0]

    return load


def torch_loader(device: str, threads: int) -> Loader:
    """On the first CUDA device."""
    import torch

    from benchmarks.networks import architectures

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False

    def load(folder: Path) -> Network:
        module = getattr(architectures, folder.name)()
        module.load_state_dict(torch.load(folder / STATE))
        module.eval().cuda()
        return lambda x: module(torch.from_numpy(x).cuda()).cpu().numpy()

    return load


LOADERS = {"opkiln": opkiln_loader, "ort": ort_loader, "torch": torch_loader}


class Session:
    def __init__(self, contender: str, device: str) -> None:
        self.loader = LOADERS[contender](device, int(os.environ["OMP_NUM_THREADS"]))

    def load(self, folder: str) -> Loaded:
        x = np.load(Path(folder, PHOTO))
        start = time.perf_counter()
        self.run = partial(self.loader(Path(folder)), x)
        logits = self.run()
        return {"seconds": time.perf_counter() - start, "logits": logits.ravel().tolist()}

    def time(self, index: int, seconds: float) -> float:
        return time_us(self.run, seconds)

    def peak_mib(self) -> float:
        # getrusage() would count the parent's memory at the fork.
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kib) / 1024


if __name__ == "__main__":
    serve(lambda: Session(*sys.argv[1:]))
