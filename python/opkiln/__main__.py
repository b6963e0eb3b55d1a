"""The `opkiln` command."""

from __future__ import annotations

import argparse
import sys
import zipfile

import numpy as np

import opkiln
from opkiln import _core, _drivers
from opkiln._typing import HostArray

_MAX_SHOWN_ELEMENTS = 20


def _info() -> None:
    print(f"opkiln {opkiln.__version__}")
    print(f"instruction set: {_core.get_isa()} (available: {', '.join(_core.supported_isas())})")
    print(f"threads: {opkiln.get_num_threads()}")
    print("devices:")
    for device in opkiln.devices():
        print(f"  {device.id}: {device.name} ({device.kind})")
    for driver in _drivers.NAMES:
        if why_none := _drivers.load(driver).why_none:
            print(f"  {driver}: {why_none}")


def _read_array(path: str) -> HostArray:
    with open(path, "rb") as file:
        try:
            array: HostArray = np.lib.format.read_array(file)
        except Exception as error:  # A damaged header raises errors of many classes.
            raise ValueError(f"{path} cannot be read as a .npy file: {error}") from None
    return array


def _write_arrays(path: str, arrays: dict[str, HostArray]) -> None:
    # numpy.savez would change the file's name, and refuse an array that is named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def _run(arguments: argparse.Namespace) -> None:
    from opkiln.onnx import load

    inputs = [_read_array(path) for path in arguments.inputs]
    model = load(arguments.model, device=arguments.device)
    results = model(*inputs)
    arrays = results if isinstance(results, tuple) else [results]
    outputs = {info.name: array for info, array in zip(model.outputs, arrays, strict=True)}
    if arguments.output:
        _write_arrays(arguments.output, outputs)
    for name, array in outputs.items():
        print(f"{name}: {array.dtype} {array.shape}")
        if not arguments.output:
            print(np.array2string(array, threshold=_MAX_SHOWN_ELEMENTS))
    if arguments.profile:
        print(model.profile(*inputs))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="opkiln", description="Tensor kernels for Python.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print the version, instruction set, threads and devices")
    run = commands.add_parser("run", help="run an ONNX model on arrays from .npy files")
    run.add_argument("model", metavar="MODEL.onnx")
    run.add_argument("inputs", metavar="INPUT.npy", nargs="*", help="one for each input, in order")
    run.add_argument("--device", default="cpu", help="cpu, opencl, sycl, or an id from `info`")
    run.add_argument("--output", metavar="FILE.npz", help="save the outputs, under their names")
    run.add_argument("--profile", action="store_true", help="print each step's kernel and time")
    return parser


def main() -> None:
    parser = _parser()
    arguments, rest = parser.parse_known_args()  # It leaves over the inputs that follow an option.
    if any(arguments.command == "info" or word.startswith("-") for word in rest):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if arguments.command == "info":
        _info()
        return
    arguments.inputs = [*arguments.inputs, *rest]
    try:
        _run(arguments)
    except (
        ImportError,
        MemoryError,
        OSError,
        OverflowError,
        TypeError,
        ValueError,
        opkiln.DeviceError,
    ) as error:
        sys.exit(f"opkiln: {' '.join(str(error).split()) or type(error).__name__}")


if __name__ == "__main__":
    main()
