"""Prints device mode's times, bandwidths and goals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks import goals
from benchmarks.contenders import CUDA_PEERS, DEVICE_CONTENDERS
from benchmarks.report import CELL_WIDTH, NAME_WIDTH, format_time, ratio
from benchmarks.timing import Table
from benchmarks.workload import Workload

PEERS = ("dpnp", *CUDA_PEERS)
COPIES = tuple(f"{contender}_copy" for contender in DEVICE_CONTENDERS)
GOAL_WIDTH = 50


@dataclass
class Goal:
    """A bound on the geometric mean of `yardsticks`' best time over opkiln's."""

    name: str
    target: float
    yardsticks: Sequence[str]
    covers: Callable[[Workload], bool]

    def show(self, value: float) -> str:
        return f"{value:.0%}" if self.yardsticks == COPIES else f"{value:.2f}x"


def is_large(w: Workload) -> bool:
    return w.family is not goals.DEVICE_TINY


def in_family(family: goals.Family) -> Callable[[Workload], bool]:
    return lambda w: w.family is family


def goals_for(is_gpu: bool) -> Iterator[Goal]:
    yield Goal("over dpnp", goals.OVER_DPNP, ["dpnp"], lambda w: True)
    tiny = goals.DEVICE_TINY
    yield Goal("over dpnp, tiny calls", tiny.goal or 0, ["dpnp"], in_family(tiny))
    for family in goals.COPY_SHARE_FAMILIES:
        yield Goal(f"of copy, {family.name}", goals.COPY_SHARE, COPIES, in_family(family))
    if not is_gpu:
        return
    yield Goal(
        f"of copy, {', '.join(goals.GPU_STREAMING_OPS)}",
        goals.GPU_STREAMING_SHARE,
        COPIES,
        lambda w: is_large(w) and w.op in goals.GPU_STREAMING_OPS,
    )
    yield Goal("of copy, softmax", goals.GPU_WINDOW_SHARE, COPIES, in_family(goals.DEVICE_SOFTMAX))
    yield Goal(
        "of copy, 3x3 depthwise",
        goals.GPU_WINDOW_SHARE,
        COPIES,
        lambda w: w.op == "depthwise" and w.window == 3,
    )
    yield Goal("over PyTorch CUDA and CuPy", goals.OVER_CUDA_PEERS, CUDA_PEERS, is_large)


def print_times(workloads: list[Workload], contenders: list[str], table: Table) -> None:
    header = "".join(f"{contender} ".rjust(CELL_WIDTH) for contender in contenders)
    print(f"{'microseconds':{NAME_WIDTH}}{header}   ratio    GB/s  copy GB/s  of copy")
    for w in workloads:
        row = table[w.name]
        line = f"{w.name:{NAME_WIDTH}}" + "".join(format_time(row.get(c, {})) for c in contenders)
        lead, share = ratio(row, PEERS), ratio(row, COPIES)
        line += f"{lead:7.2f}x" if lead else "-".rjust(8)
        if share and is_large(w):
            speed = w.moved_bytes / row["opkiln"]["us"] / 1e3
            line += f"{speed:8.1f}{speed / share:11.1f}{share:9.0%}"
        print(line)
    print("* other processes were using the CPU: do not trust")


def print_summary(workloads: list[Workload], table: Table, is_gpu: bool) -> bool:
    """Print each goal that could be measured. True if all of those are met and nothing failed."""
    short = [
        f"{w.name} (no time)" for w in workloads if "us" not in table[w.name].get("opkiln", {})
    ]
    for goal in goals_for(is_gpu):
        found = {w.name: ratio(table[w.name], goal.yardsticks) for w in workloads if goal.covers(w)}
        values = {name: value for name, value in found.items() if value}
        if not values:
            print(f"{goal.name:{GOAL_WIDTH}}not measured")
            continue
        mean, worst = geometric_mean(values.values()), min(values, key=values.__getitem__)
        print(
            f"{goal.name:{GOAL_WIDTH}}{goal.show(mean):>7}  goal {goal.show(goal.target):>5}"
            f"  worst {goal.show(values[worst])} {worst}"
        )
        if mean < goal.target:
            short.append(f"{goal.show(mean)} {goal.name}")
    print(f"short: {'; '.join(short) or 'none'}")
    return not short
