"""Prints the times, and opkiln's lead over the fastest peer against the goals."""

from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks import goals
from benchmarks.contenders import PEERS
from benchmarks.timing import NOISY_CORES, Result, Row, Table
from benchmarks.workload import Workload

NAME_WIDTH = 26
CELL_WIDTH = 14


def ratio(row: Row, peers: Sequence[str] = PEERS) -> float | None:
    """The fastest peer's time over opkiln's, if both exist."""
    peer_times = [row[peer]["us"] for peer in peers if "us" in row.get(peer, {})]
    if not peer_times or "us" not in row.get("opkiln", {}):
        return None
    return min(peer_times) / row["opkiln"]["us"]


def share_of_limit(row: Row) -> float | None:
    """The hardware's time over opkiln's, if both exist."""
    return ratio(row, ["limit"])


def leads_by_family(
    workloads: list[Workload], table: Table
) -> dict[goals.Family, dict[str, float]]:
    families: dict[goals.Family, dict[str, float]] = {}
    for w in workloads:
        if (lead := ratio(table[w.name])) is not None:
            for family in w.families:
                families.setdefault(family, {})[w.name] = lead
    return families


def is_below_floor(name: str, lead: float) -> bool:
    return lead < goals.FLOOR and name not in goals.FLOOR_EXEMPT


def format_time(result: Result) -> str:
    text = f"{result['us']:.3f}" if "us" in result else "error" if "error" in result else "-"
    mark = "*" if result.get("noise", 0) >= NOISY_CORES else " "
    return f"{text}{mark}".rjust(CELL_WIDTH)


def format_verdict(w: Workload, row: Row) -> str:
    lead = ratio(row)
    if lead is None:
        return ""
    verdict = f"{lead:7.2f}x"
    if (share := share_of_limit(row)) is not None:
        verdict += f"{share:6.0%} of {row['limit']['variant']}"
    if is_below_floor(w.name, lead):
        verdict += f"  BELOW {goals.FLOOR}x"
    if w.family is goals.TINY and row["opkiln"]["us"] >= goals.TINY_CALL_LIMIT_US:
        verdict += f"  NOT UNDER {goals.TINY_CALL_LIMIT_US} us"
    return verdict


def print_times(workloads: list[Workload], contenders: list[str], table: Table) -> None:
    header = "".join(f"{contender} ".rjust(CELL_WIDTH) for contender in contenders)
    width = max(len(w.name) for w in workloads)
    print(f"{'microseconds':{width}}{header}{'   ratio' if 'opkiln' in contenders else ''}")
    for w in workloads:
        row = table[w.name]
        cells = "".join(format_time(row.get(contender, {})) for contender in contenders)
        print(f"{w.name:{width}}{cells}{format_verdict(w, row)}")
    print("* other processes were using the CPU: do not trust")


def print_family(family: goals.Family, leads: dict[str, float], table: Table) -> None:
    goal = "floor" if family.goal is None else f"{family.goal:.2f}x"
    line = f"{family.name:{NAME_WIDTH}}{geometric_mean(leads.values()):6.2f}x  goal {goal:>6}"
    if shares := [share for name in leads if (share := share_of_limit(table[name]))]:
        line += f"{geometric_mean(shares):6.0%} of the limit"
    worst = min(leads, key=leads.__getitem__)
    print(f"{line}  worst {leads[worst]:.2f}x {worst}")


def print_summary(workloads: list[Workload], table: Table) -> bool:
    """Print each family's mean ratio. True if all goals are met and nothing is below the floor.

    The limit on tiny calls is a time, which depends on the machine, so it does not count here.
    """
    leads: dict[str, float] = {}
    short = []
    for w in workloads:
        lead = ratio(table[w.name])
        if lead is None:
            short.append(f"{w.name} (no ratio)")
            continue
        leads[w.name] = lead
        if is_below_floor(w.name, lead):
            short.append(f"{w.name} {lead:.2f}/{goals.FLOOR}")
    for family, members in leads_by_family(workloads, table).items():
        print_family(family, members, table)
        mean = geometric_mean(members.values())
        if family.goal is not None and mean < family.goal:
            short.append(f"{family.name} {mean:.2f}/{family.goal}")
    if leads:
        print(f"{geometric_mean(leads.values()):.2f}x the fastest peer on {len(leads)} workloads")
    print(f"short: {', '.join(short) or 'none'}")
    return not short
