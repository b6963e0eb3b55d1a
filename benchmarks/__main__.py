"""The command line: `python -m benchmarks`, from the repository's root."""

import argparse
import json
import re
import sys
from pathlib import Path

import benchmarks
from benchmarks import report, runner
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.sets import SETS
from benchmarks.timing import Table
from benchmarks.workload import Workload


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    add = parser.add_argument
    add("--set", choices=[*SETS, "all"], default="core", help="default: %(default)s")
    add("--only", default="", metavar="PATTERN", help="regex on workload names")
    add(
        "--contenders",
        default=",".join((*PEERS, "opkiln")),
        help="default: %(default)s; with opkiln, ops that its installed version lacks are skipped",
    )
    add("--json", type=Path, help="write {workload: {contender: result}} here")
    add(
        "--peers-from",
        type=Path,
        metavar="FILE.json",
        help="for tuning: time only opkiln, and take the other times from an earlier --json",
    )
    add("--seconds", type=float, default=0.12, help="timing per case")
    add("--rounds", type=int, default=1, help="repeat, keeping each cell's best median")
    add(
        "--check",
        action="store_true",
        help="exit 1 if a family misses its goal or a workload the floor",
    )
    return parser


def opkiln_has(op: str) -> bool:
    # Imported here, so that the peers can be timed where opkiln is not installed.
    from benchmarks.contenders.opkiln import find_function

    return find_function(op) is not None


def select(set_name: str, pattern: str, contenders: list[str]) -> dict[str, list[Workload]]:
    """The workloads to run, by set."""
    selection: dict[str, list[Workload]] = {}
    for name in SETS if set_name == "all" else [set_name]:
        for w in SETS[name]:
            if re.search(pattern, w.name) and ("opkiln" not in contenders or opkiln_has(w.op)):
                selection.setdefault(name, []).append(w)
    return selection


def add_earlier_peers(table: Table, earlier: Table) -> None:
    for name, row in table.items():
        row.update(
            {peer: result for peer, result in earlier.get(name, {}).items() if peer != "opkiln"}
        )


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    contenders = args.contenders.split(",")
    if unknown := set(contenders) - set(CONTENDERS):
        parser.error(f"unknown contenders {sorted(unknown)}; choose from {list(CONTENDERS)}")
    if args.peers_from and "opkiln" not in contenders:
        parser.error("--peers-from needs opkiln among the contenders")
    try:
        selection = select(args.set, args.only, contenders)
        earlier: Table = json.loads(args.peers_from.read_text()) if args.peers_from else {}
    except (ImportError, OSError, json.JSONDecodeError, re.error) as error:
        parser.error(str(error))
    if not selection:
        parser.error("no workload matches")

    workloads = [w for members in selection.values() for w in members]
    timed = ["opkiln"] if args.peers_from else contenders
    table = runner.run(timed, workloads, args.seconds, args.rounds)
    add_earlier_peers(table, earlier)
    if args.json:
        args.json.write_text(json.dumps(table, indent=1))

    goals_met = "opkiln" in contenders
    for name, members in selection.items():
        print(f"\n{name} workloads")
        report.print_times(members, contenders, table)
        if "opkiln" in contenders:
            print()
            goals_met &= report.print_summary(members, table)
        if args.peers_from:
            print(f"FOR TUNING ONLY: the peers' times are from {args.peers_from}, not this run")
    return 1 if args.check and not goals_met else 0


if __name__ == "__main__":
    sys.exit(main())
