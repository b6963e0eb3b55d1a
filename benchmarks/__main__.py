"""The command line: `python -m benchmarks`, from the repository's root."""

import argparse
import contextlib
import json
import re
import sys
from pathlib import Path

import benchmarks
from benchmarks import device_report, report, runner
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.sets import ALL, SETS, devices
from benchmarks.timing import Table
from benchmarks.workload import Workload

Sets = dict[str, list[Workload]]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    add = parser.add_argument
    add("--device", metavar="ID", help="time a SYCL or OpenCL device, such as sycl:0")
    add(
        "--set",
        choices=[*SETS, "all", *devices.SETS],
        help="default: core; with --device, gpu on a GPU and device elsewhere",
    )
    add("--only", default="", metavar="PATTERN", help="regex on workload names")
    add(
        "--contenders",
        help=f"default: {','.join(PEERS)},limit,opkiln; for the sweep, numpy,torch,opkiln; "
        "or those that can use the --device",
    )
    add("--json", type=Path, help="write {workload: {contender: result}} here")
    add(
        "--peers-from",
        type=Path,
        metavar="FILE.json",
        help="for tuning: time only opkiln, and take the other times from an earlier --json",
    )
    add("--busy", action="store_true", help="keep another process spinning on one of the cores")
    add("--seconds", type=float, default=0.12, help="timing per case and round")
    add("--rounds", type=int, default=1, help="multiplies the number of turns")
    add(
        "--check",
        action="store_true",
        help="exit 1 if a family misses its goal or a workload the floor",
    )
    return parser


def select(sets: Sets, set_name: str, pattern: str) -> Sets:
    """The workloads to run, by set."""
    if set_name not in sets and (set_name != "all" or sets is not SETS):
        raise ValueError(f"--set {set_name} does not suit this mode; choose from {list(sets)}")
    selection: Sets = {}
    for name in ALL if set_name == "all" else [set_name]:
        for w in sets[name]:
            if re.search(pattern, w.name):
                selection.setdefault(name, []).append(w)
    return selection


def add_earlier_peers(table: Table, earlier: Table) -> None:
    for name, row in table.items():
        row.update(
            {
                peer: result
                for peer, result in earlier.get(name, {}).items()
                if not peer.startswith("opkiln")
            }
        )


def choose_contenders(names: str | None, default: list[str], known: list[str]) -> list[str]:
    contenders = names.split(",") if names else default
    if unknown := set(contenders) - set(known):
        raise ValueError(f"unknown contenders {sorted(unknown)}; choose from {known}")
    return contenders


def measure(
    args: argparse.Namespace, selection: Sets, contenders: list[str], device: str | None = None
) -> Table:
    if not selection:
        raise ValueError("no workload matches")
    if args.seconds <= 0 or args.rounds < 1:
        raise ValueError("--seconds and --rounds must be positive")
    if args.peers_from and "opkiln" not in contenders:
        raise ValueError("--peers-from needs opkiln among the contenders")
    earlier: Table = json.loads(args.peers_from.read_text()) if args.peers_from else {}
    workloads = [w for members in selection.values() for w in members]
    timed = ["opkiln"] if args.peers_from else contenders
    with runner.busy_core() if args.busy else contextlib.nullcontext():
        table = runner.run(timed, workloads, args.seconds, args.rounds, device)
    add_earlier_peers(table, earlier)
    if args.json:
        args.json.write_text(json.dumps(table, indent=1))
    return table


def run_on_host(args: argparse.Namespace) -> bool:
    others = ["numpy", "torch"] if args.set == "sweep" else [*PEERS, "limit"]
    contenders = choose_contenders(args.contenders, [*others, "opkiln"], list(CONTENDERS))
    selection = select(SETS, args.set or "core", args.only)
    table = measure(args, selection, contenders)
    goals_met = "opkiln" in contenders
    for name, members in selection.items():
        print(f"\n{name} workloads")
        report.print_times(members, contenders, table)
        if "opkiln" in contenders:
            print()
            goals_met &= report.print_summary(members, table)
    return goals_met


def run_on_device(args: argparse.Namespace) -> bool:
    from benchmarks.device_mode import contenders_on, find_device  # It needs opkiln.

    device = find_device(args.device)
    is_gpu = device.kind == "gpu"
    able = contenders_on(device)
    contenders = choose_contenders(args.contenders, able, able)
    name = args.set or ("gpu" if is_gpu else "device")
    selection = select(devices.SETS, name, args.only)
    table = measure(args, selection, contenders, device.id)
    print(f"\n{name} workloads on {device.id}: {device.name} ({device.kind})")
    device_report.print_times(selection[name], contenders, table)
    print()
    return device_report.print_summary(selection[name], table, is_gpu)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    try:
        goals_met = run_on_device(args) if args.device else run_on_host(args)
    except (ImportError, OSError, ValueError, re.error) as error:
        parser.error(str(error))
    if args.peers_from:
        print(f"FOR TUNING ONLY: the peers' times are from {args.peers_from}, not this run")
    return 1 if args.check and not goals_met else 0


if __name__ == "__main__":
    sys.exit(main())
