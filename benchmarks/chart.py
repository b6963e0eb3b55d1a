"""Draws each family's lead over the fastest peer, as an SVG."""

import math
from pathlib import Path
from statistics import geometric_mean

from benchmarks.report import leads_by_family
from benchmarks.timing import Table
from benchmarks.workload import Workload

WIDTH, ROW, TOP = 720, 26, 56
PARITY, PER_DOUBLING = 260, 110  # In pixels.


def place(lead: float) -> float:
    return round(PARITY + PER_DOUBLING * math.log2(min(max(lead, 0.8), 17)), 1)


def draw(workloads: list[Workload], table: Table, path: Path) -> None:
    families = leads_by_family(workloads, table)
    means = {family: geometric_mean(leads.values()) for family, leads in families.items()}
    bottom = TOP + ROW * len(means)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Speed over the fastest peer</text>',
        '<text x="12" y="40" fill="#666">A bar is a geometric mean, and a tick its goal.</text>',
    ]
    for lead in (1, 2, 4, 8, 16):
        parts += [
            f'<path d="M{place(lead)} {TOP}V{bottom}" stroke="#ddd"/>',
            f'<text x="{place(lead)}" y="{bottom + 18}" text-anchor="middle">{lead}x</text>',
        ]
    for row, family in enumerate(sorted(means, key=means.__getitem__, reverse=True)):
        y, mean = TOP + ROW * row + ROW // 2, means[family]
        parts += [
            f'<text x="12" y="{y + 4}">{family.name}</text>',
            f'<text x="{PARITY - 40}" y="{y + 4}" text-anchor="end">{mean:.2f}x</text>',
            f'<path d="M{PARITY} {y}H{place(mean)}" stroke="#d9730d" stroke-width="16"/>',
        ]
        if family.goal is not None:
            parts.append(
                f'<path d="M{place(family.goal)} {y - 11}v22" stroke="#222" stroke-width="2"/>'
            )
    path.write_text("\n".join([*parts, "</svg>\n"]))
