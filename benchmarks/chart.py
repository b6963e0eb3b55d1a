"""Draws the charts of docs/performance.md from that page's tables, so that each figure stands once.

`python -m tools.manual` writes them.
"""

import math
from html import escape

Row = dict[str, str]  # A table's cells, by their column's heading.

# In pixels.
WIDTH, TOP, ROW, BAR = 760, 62, 26, 9
PARITY = 300  # Where a ratio of 1 lies.
MEMORY_LEFT, MEMORY_WIDTH = 520, 200

OURS, PALE, PEER, GRID, NOTE = "#d9730d", "#f0b67f", "#8a94a0", "#ddd", "#666"


def table_under(page: str, heading: str) -> list[Row]:
    """The first table after a heading."""
    after = page[page.index(f"# {heading}\n") :]
    lines = after[after.index("\n|") + 1 :].split("\n\n")[0].splitlines()
    columns, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(columns, row, strict=True)) for row in rows]


class Chart:
    """Labelled rows, with a logarithmic axis of ratios to the fastest peer."""

    def __init__(self, title: str, labels: list[str], ticks: list[float], doubling: int) -> None:
        self._doubling = doubling  # In pixels.
        self._bottom = TOP + ROW * len(labels)
        self._parts: list[str] = []
        self.text(12, 22, title, 'font-weight="bold" font-size="14"')
        for tick in ticks:
            x, colour = self._place(tick), NOTE if tick == 1 else GRID
            self._parts.append(f'<path d="M{x} {TOP}V{self._bottom}" stroke="{colour}"/>')
            label = "fastest peer" if tick == 1 else f"{tick:g}x"
            self.text(x, self._bottom + 16, label, 'text-anchor="middle"')
        for row, label in enumerate(labels):
            self.text(12, middle(row) + 4, label.replace("`", ""))

    def _place(self, ratio: float) -> float:
        return round(PARITY + self._doubling * math.log2(ratio), 1)

    def text(self, x: float, y: float, words: str, style: str = "") -> None:
        attributes = f'x="{x:g}" y="{y:g}" {style}'.strip()
        self._parts.append(f"<text {attributes}>{escape(words)}</text>")

    def bar(self, start: float, end: float, y: float, colour: str, label: str) -> None:
        self._parts.append(
            f'<path d="M{start:g} {y:g}H{end:g}" stroke="{colour}" stroke-width="{BAR}"/>'
        )
        self.text(max(start, end) + 4, y + 4, label, 'font-size="11"')

    def key(self, x: float, colour: str, label: str) -> None:
        self.bar(x, x + 16, TOP - 18, colour, label)

    def ratio(self, y: float, cell: str, colour: str = OURS) -> None:
        """`cell` is a ratio such as "1.58x", or is empty."""
        if cell:
            self.bar(PARITY, self._place(float(cell.removesuffix("x"))), y, colour, cell)

    def svg(self) -> str:
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{self._bottom + 28}"'
            f' viewBox="0 0 {WIDTH} {self._bottom + 28}" font-family="sans-serif" font-size="12"'
            ' fill="#222">\n<rect width="100%" height="100%" fill="white"/>'
        )
        return "\n".join([head, *self._parts, "</svg>\n"])


def middle(row: int) -> int:
    return TOP + ROW * row + ROW // 2


def models(rows: list[Row]) -> Chart:
    labels = [f"{row['Model']} ({row['Input']})" for row in rows]
    chart = Chart("Models: speed over ONNX Runtime and OpenVINO", labels, [0.5, 1, 2], 90)
    chart.text(MEMORY_LEFT, 22, "Peak memory, MiB", 'font-weight="bold" font-size="14"')
    chart.key(MEMORY_LEFT, OURS, "opkiln")
    chart.key(MEMORY_LEFT + 80, PEER, "ONNX Runtime")
    columns = [("Peak MiB", OURS, -5), ("ONNX Runtime's", PEER, 6)]
    most = max(int(row[column]) for row in rows for column, _, _ in columns)
    for i, row in enumerate(rows):
        chart.ratio(middle(i), row["Ratio"])
        for column, colour, shift in columns:
            end = MEMORY_LEFT + round(MEMORY_WIDTH * int(row[column]) / most, 1)
            chart.bar(MEMORY_LEFT, end, middle(i) + shift, colour, row[column])
    return chart


def single_ops(rows: list[Row]) -> Chart:
    labels = [row["Family"] for row in rows]
    chart = Chart("Single ops: speed over the fastest of six libraries", labels, [1, 2, 4, 8], 125)
    chart.key(PARITY, OURS, "Core workloads")
    chart.key(PARITY + 130, PALE, "Their neighbours")
    for i, row in enumerate(rows):
        chart.ratio(middle(i) - 5, row["Core"])
        chart.ratio(middle(i) + 6, row["Neighbours"], PALE)
    return chart


def general_ops(rows: list[Row]) -> Chart:
    title = "General ops: speed over the fastest of NumPy, PyTorch, JAX and numexpr"
    chart = Chart(title, [row["Family"] for row in rows], [1, 2, 4], 190)
    for i, row in enumerate(rows):
        chart.ratio(middle(i), row["Ratio"])
    return chart


def charts_of(page: str) -> dict[str, str]:
    """Each chart's SVG, by the name of its file."""
    return {
        "models.svg": models(table_under(page, "Whole models")).svg(),
        "single-ops.svg": single_ops(table_under(page, "Single ops")).svg(),
        "general-ops.svg": general_ops(table_under(page, "General ops")).svg(),
    }
