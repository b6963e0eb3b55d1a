"""The `opkiln` command: its grammar, and how it fails."""

from __future__ import annotations

import argparse
import re
import signal
import sys
from typing import get_args

import opkiln
from opkiln._cli import check, commands
from opkiln._precision import Precision

_FAILURES = (
    ImportError,
    IndexError,
    MemoryError,
    OSError,
    OverflowError,
    TypeError,
    ValueError,
    opkiln.DeviceError,
)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r"(\d+([x,]\d+)*)?", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like images=1x3x224x224")
    return name, tuple(map(int, re.findall(r"\d+", sizes)))


def _add_running_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*",
        default=[],
        help="a .npy file for the next input, a .npz file of inputs by name, or NAME=FILE",
    )
    parser.add_argument("--device", default="cpu", help="cpu, opencl, sycl, or an id from `info`")
    parser.add_argument("--threads", type=_count, metavar="N", help="use up to N threads")
    parser.add_argument(
        "--precision",
        choices=get_args(Precision),
        default="default",
        help="exact avoids Winograd and keeps subnormal weights; fast allows bfloat16 products",
    )
    parser.add_argument("--profile", action="store_true", help="print each step's kernel and time")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opkiln", description="Tensor kernels for Python.")
    parser.add_argument("--version", action="version", version=f"opkiln {opkiln.__version__}")
    add = parser.add_subparsers(dest="command", required=True).add_parser

    info = add("info", help="print the version, instruction set, threads and devices")
    info.set_defaults(handler=commands.info)

    checker = add("check", help="compare a device's kernels with the CPU, and time them")
    checker.set_defaults(handler=check.check)
    checker.add_argument("--device", help="a driver, or an id from `info`; by default, a GPU")

    run = add("run", help="run an ONNX model on arrays from .npy and .npz files")
    run.set_defaults(handler=commands.run)
    _add_running_options(run)
    run.add_argument(
        "--output", metavar="FILE", help="save the one output as FILE.npy, or else all as a .npz"
    )

    inspect = add("inspect", help="list a model's inputs, outputs, ops and what is unsupported")
    inspect.set_defaults(handler=commands.inspect)
    inspect.add_argument("model", metavar="MODEL.onnx")

    bench = add("bench", help="time a model, on random values for the inputs that are not given")
    bench.set_defaults(handler=commands.bench)
    _add_running_options(bench)
    bench.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="NAME=SHAPE",
        help="an input's shape, as in images=1x3x224x224; without it, dynamic sizes are 1",
    )
    bench.add_argument(
        "--runs", type=_count, metavar="N", help="time N calls; by default, a second's worth"
    )
    return parser


def main() -> None:
    parser = _parser()
    arguments, rest = parser.parse_known_args()  # It leaves over the inputs that follow an option.
    if rest:
        if "inputs" not in arguments or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        arguments.inputs = [*arguments.inputs, *rest]
    try:
        arguments.handler(arguments)
    except _FAILURES as error:
        sys.exit(f"opkiln: {' '.join(str(error).split()) or type(error).__name__}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
