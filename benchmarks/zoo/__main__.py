"""The command line: `python -m benchmarks.zoo`, from the repository's root."""

import argparse
import os
import sys
from collections.abc import Callable, Collection

from benchmarks import runner, zoo
from benchmarks.contenders import THREADS
from benchmarks.zoo.commands import check, shapes, speed
from benchmarks.zoo.engines import LOADERS
from benchmarks.zoo.models import MODELS
from benchmarks.zoo.precision import fast
from benchmarks.zoo.start import start

COMMANDS = {"check": check, "speed": speed, "shapes": shapes, "fast": fast, "start": start}


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in known]:
            choices = ", ".join(known)
            raise argparse.ArgumentTypeError(f"there is no {unknown[0]!r}; choose from {choices}")
        return names

    return parse


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.zoo",
        description=zoo.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("command", choices=COMMANDS)
    for option, known in (("--only", MODELS), ("--engines", LOADERS)):
        names = ", ".join(known)
        add(
            option, type=some_of(known), default=list(known), metavar="NAME,...", help=f"of {names}"
        )
    add("--device", default="cpu", metavar="ID", help="opkiln's, such as sycl:0; default: cpu")
    add("--threads", type=int, default=THREADS, help="on the host; default: %(default)s")
    add("--turns", type=int, default=10, help="of each engine, in speed; default: %(default)s")
    add("--goal", type=float, default=0, help="exit 1 if the mean ratio is below this")
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if args.threads < 1 or args.turns < 1:
        parser.error("--threads and --turns must be positive")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if args.device == "cpu":
        runner.confine_to_cores(args.threads)
    try:
        return 0 if COMMANDS[args.command](args.only, args) else 1
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
