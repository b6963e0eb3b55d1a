"""`fast`: what `precision="fast"` costs each model in accuracy."""

from argparse import Namespace

import numpy as np

import opkiln.onnx
from benchmarks.zoo.models import MODELS, error_of, fetched
from opkiln import _core


def fast(names: list[str], args: Namespace) -> bool:
    _core.ignore_thresholds(True)  # The bfloat16 kernel then runs without its instruction too.
    for name in names:
        feed = MODELS[name].inputs(*MODELS[name].sizes[0])
        got = opkiln.onnx.load(fetched(name), precision="fast").run(feed)
        want = opkiln.onnx.load(fetched(name)).run(feed)
        if any(got[key].shape != want[key].shape for key in want):
            print(f"{name:17}the shapes differ", flush=True)
        else:
            print(f"{name:17}{error_of([*got.values()], [*want.values()], np.inf):.1e}", flush=True)
    return True
