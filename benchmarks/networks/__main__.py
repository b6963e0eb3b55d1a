"""The command line: `python -m benchmarks.networks`, from the repository's root."""

import argparse
import re
import sys

from benchmarks import goals, networks, runner
from benchmarks.contenders import THREADS
from benchmarks.device_mode import contenders_on, find_device
from benchmarks.networks.exports import exported
from benchmarks.networks.rounds import Figures, measure
from benchmarks.process import WorkerError
from benchmarks.timing import NOISY_CORES

HEADER = f"{'':28}{'ms':>9} {'load ms':>9}{'peak MiB':>10}{'imports':>9}{'ratio':>8}{'error':>9}"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=networks.__doc__)
    add = parser.add_argument
    add("--device", default="cpu", metavar="ID", help="opkiln's, such as sycl:0; default: cpu")
    add("--threads", type=int, default=THREADS, help="on the host; default: %(default)s")
    add("--only", default="", metavar="PATTERN", help=f"regex on {', '.join(networks.NAMES)}")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add("--check", action="store_true", help="exit 1 if a network misses its goal")
    return parser


def choose_peer(device_id: str) -> tuple[str, str]:
    """The peer, and where opkiln runs, in words."""
    if device_id == "cpu":
        return "ort", "cpu"
    device = find_device(device_id)
    place = f"{device.id}: {device.name} ({device.kind})"
    if "torch" in contenders_on(device):
        import torch

        if torch.cuda.is_available():
            return "torch", place
    return "ort", place


def goal_for(name: str, peer: str, device: str) -> float:
    if peer == "torch" and name == "mobilenet_v2":
        return goals.MOBILENET_V2_OVER_CUDA
    return goals.NETWORK_OVER_ORT if device == "cpu" else 0


def format_figures(name: str, contender: str, f: Figures) -> str:
    mark = "*" if f.noise >= NOISY_CORES else " "
    memory = f"{f.peak_mib:10.0f}{f.import_mib:9.0f}"
    return f"{name:20}{contender:8}{f.run_ms:9.2f}{mark}{f.load_ms:9.0f}{memory}"


def run(args: argparse.Namespace) -> int:
    names = [name for name in networks.NAMES if re.search(args.only, name)]
    if not names:
        raise ValueError(f"no network matches; choose from {list(networks.NAMES)}")
    if args.threads < 1 or args.rounds < 1:
        raise ValueError("--threads and --rounds must be positive")
    peer, place = choose_peer(args.device)
    folders = {name: exported(name) for name in names}
    if args.device == "cpu":
        runner.confine_to_cores(args.threads)

    print(f"opkiln on {place}; {args.threads} thread(s) on the host\n{HEADER}")
    failed, short = [], []
    for name, folder in folders.items():
        try:
            theirs, ours, lead = measure(folder, peer, args.device, args.threads, args.rounds)
        except WorkerError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(f"{name} (no ratio)")
            continue
        print(format_figures(name, peer, theirs))
        print(f"{format_figures('', 'opkiln', ours)}{lead:7.2f}x{ours.error:9.0e}", flush=True)
        if lead < (goal := goal_for(name, peer, args.device)):
            short.append(f"{name} {lead:.2f}/{goal}")
    print("* other processes were using the CPU: do not trust")
    print(f"short: {', '.join(failed + short) or 'none'}")
    return 1 if failed or (args.check and short) else 0


def main() -> int:
    parser = make_parser()
    try:
        return run(parser.parse_args())
    except (ImportError, OSError, ValueError, re.error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
