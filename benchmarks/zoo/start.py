"""`start`: from a new process to its first result, beside ONNX Runtime."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.zoo.commands import summarise
from benchmarks.zoo.models import MODELS, fetched

PROGRAM = """
import importlib, re, sys, time
import numpy as np
ort = importlib.import_module(sys.argv[1])
options = ort.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
ort.InferenceSession(sys.argv[3], options).run(None, dict(np.load(sys.argv[4])))
print(time.time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
MODULES = "opkiln.ort", "onnxruntime"


def first_result(folder: str, *arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak MiB. The bytecode is cached, as after an install."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    began = time.time()
    ended, kib = subprocess.check_output(command, env=environment, text=True).split()
    return float(ended) - began, int(kib) / 1024


def start(names: list[str], args: Namespace) -> bool:
    print(f"{'':17}{'ms: opkiln':>12}{'ORT':>7}{'ratio':>8}{'peak MiB: opkiln':>18}{'ORT':>6}")
    leads: list[float | None] = []
    with tempfile.TemporaryDirectory() as folder:
        feed = Path(folder, "feed.npz")
        for name in names:
            np.savez(feed, allow_pickle=False, **MODELS[name].inputs(*MODELS[name].sizes[0]))
            turns = [
                [first_result(folder, m, args.threads, fetched(name), feed) for m in MODULES]
                for _ in range(args.turns + 1)
            ]
            (ours, our_peak), (theirs, their_peak) = np.min(turns[1:], 0)
            leads.append(theirs / ours)
            times = f"{ours * 1e3:12.0f}{theirs * 1e3:7.0f}{theirs / ours:7.2f}x"
            print(f"{name:17}{times}{our_peak:18.0f}{their_peak:6.0f}", flush=True)
    return summarise(leads, args.goal)
