"""The `opkiln` command."""

from __future__ import annotations

import argparse

import opkiln
from opkiln import _core, _drivers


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="opkiln", description="Tensor kernels for Python.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print the version, instruction set, threads and devices")
    parser.parse_args()
    _info()


if __name__ == "__main__":
    main()
