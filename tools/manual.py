"""Write the parts of docs/ that are made from the installed opkiln and from other pages.

python -m tools.manual            # from the repository's root
python -m tools.manual --check    # write nothing, and fail if a file is out of date
"""

import argparse
import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import opkiln
from benchmarks.chart import charts_of
from opkiln.onnx import _ops

DOCS = Path(__file__).parent.parent / "docs"


class Family(NamedTuple):
    """A section of the reference. A new function appears in the one that has its module."""

    title: str
    modules: str  # The first one's docstring, after its summary, opens the section.
    claims: str = ""  # Functions that belong here, whatever their module.


FAMILIES = [
    Family("Array ops", "_array_ops _creation_ops"),
    Family("Layout", "_layout_ops"),
    Family("Arithmetic", "_elementwise_ops _arithmetic_ops"),
    Family("Mathematical functions", "_math_ops"),
    Family(
        "Activations",
        "",
        "relu clip sigmoid hard_sigmoid hard_swish gelu silu softplus softmax log_softmax",
    ),
    Family("Comparisons", "_comparison_ops"),
    Family("Logic and bits", "_logic_ops"),
    Family("Reductions", "_reduction_ops"),
    Family("Norms and attention", "_network_ops"),
    Family("Images and products", "_window_ops _product_ops"),
    Family("Programs and models", "_compile _program onnx._model"),
    Family("Averaging", "_average dask", "RunningAverage"),
    Family("TensorFlow names", "raw_ops"),
    Family("Arrays on devices", "_devices", "Array Device DeviceError"),
    Family("Control", "_control"),
]

REFERENCE_HEAD = """\
# Reference

<!-- tools/manual.py makes this page from the docstrings. Edit those. -->

This is what `help` says of each function. The API page has [an index](api.md#functions), and
[the rules that all ops share](api.md#rules-for-every-op): inputs, `out`, dtypes and errors. The
examples assume:

```pycon
>>> import dask.array as da
>>> import numpy as np
>>> from dask import delayed
>>> import opkiln as ok
```"""

ONNX_HEAD = """\
# ONNX ops

<!-- tools/manual.py makes this page from OPS in python/opkiln/onnx/_ops. Edit that. -->

To learn whether a model runs, ask for its ops and for what is unsupported:

```sh
opkiln inspect model.onnx
```

These tables are the importer's own. [ONNX models](onnx.md#ops) gives the opsets and the few ops
that are missing. Constant is read with the weights, and so has no row.

*Dtypes* are those that an op takes on data. "Floats" are float16, bfloat16, float32 and float64,
and "integers" have 8 to 64 bits. "Narrow types" are the floats of 8 and 4 bits and the integers of
4 and 2. "Any" is every dtype of fixed size, which leaves out strings. An attribute in the last
column may have only the values that are listed."""

DTYPE_WORDS = {
    "floats": _ops.FLOATS,
    "integers": _ops.INTEGERS,
    "narrow types": _ops.CASTABLE - _ops.ORDERED,
}


class Entry(NamedTuple):
    name: str  # As it is written after `opkiln.`.
    value: Any
    aliases: list[str]


def public_entries() -> list[Entry]:
    """The functions and classes of the package, and of those submodules that hold ops."""
    names = [name for name in vars(opkiln) if not name.startswith("_")]
    entries = []
    for name in sorted(names, key=str.lower):
        value = getattr(opkiln, name)
        if callable(value) and value.__name__ == name:
            aliases = [
                other for other in names if other != name and getattr(opkiln, other) is value
            ]
            entries.append(Entry(name, value, sorted(aliases)))
    for submodule in ("onnx", "dask", "raw_ops"):
        module = importlib.import_module(f"opkiln.{submodule}")
        values = {f"{submodule}.{name}": getattr(module, name) for name in module.__all__}
        entries += [Entry(name, x, []) for name, x in values.items() if inspect.isfunction(x)]
    return entries


def family_of(entry: Entry) -> Family:
    module = entry.value.__module__.removeprefix("opkiln.")
    found = [family for family in FAMILIES if entry.name in family.claims.split()]
    found += [family for family in FAMILIES if module in family.modules.split()]
    if not found:
        raise ValueError(f"{entry.name} is in {module}, which no row of FAMILIES has")
    return found[0]


def by_family() -> dict[Family, list[Entry]]:
    entries = public_entries()
    return {family: [e for e in entries if family_of(e) is family] for family in FAMILIES}


def signature(function: Any, skipped: int = 0) -> str:
    """Without annotations, or the first `skipped` parameters."""
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return str(bare).replace("=Ellipsis", "=...")


def as_markdown(docstring: str, name: str) -> Iterator[str]:
    """Yield the blocks of a NumPy-style docstring, whose prose is Markdown already."""
    prose, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring)
    yield prose
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            # In its own module, an example calls the function by its bare name.
            bare = rf"(?<![\w.]){name.rpartition('.')[2]}(?=\(|$)"
            lines = [
                re.sub(bare, f"ok.{name}", line) if line.startswith((">>>", "...")) else line
                for line in body.splitlines()
                if line != ">>> import opkiln as ok"
            ]
            yield "\n".join(["```pycon", *lines, "```"])
        else:
            items = re.findall(r"^(\S.*)\n((?: .*\n?)+)", body, re.MULTILINE)
            yield f"{title}:"
            yield "\n".join(f"- `{term}`: {' '.join(text.split())}" for term, text in items)


def described(entry: Entry) -> Iterator[str]:
    value = entry.value
    yield f"### {entry.name}"
    # The other classes are made by opkiln, and not by its users.
    if inspect.isfunction(value) or value in (opkiln.Program, opkiln.RunningAverage):
        aliases = " and ".join(f"`{alias}`" for alias in entry.aliases)
        yield f"`{entry.name}{signature(value)}`" + (aliases and f", also named {aliases}")
    yield from as_markdown(inspect.getdoc(value) or "", entry.name)
    if value is opkiln.Array:
        yield "The API page has [its members](api.md#array)."
    elif value is opkiln.Step:
        yield f"It is a named tuple: `Step({', '.join(value._fields)})`."
    elif inspect.isclass(value) and (members := list(described_members(value))):
        yield "\n".join(members)


def described_members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        if name == "__call__" or not name.startswith("_"):
            call = signature(member, skipped=1) if inspect.isfunction(member) else ""
            yield f"- `{name}{call}`: {' '.join(member.__doc__.split())}"


def reference() -> str:
    blocks = [REFERENCE_HEAD]
    for family, entries in by_family().items():
        blocks.append(f"## {family.title}")
        for module in family.modules.split()[:1]:
            docstring = inspect.getdoc(importlib.import_module(f"opkiln.{module}")) or ""
            blocks += docstring.split("\n\n")[1:]
        for entry in entries:
            blocks += described(entry)
    return "\n\n".join(blocks) + "\n"


def table(columns: list[str], rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |".replace("|  |", "| |") for row in [columns, *rows])
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def index() -> str:
    rows = []
    for family, entries in by_family().items():
        link = f"[{family.title}](reference.md#{family.title.lower().replace(' ', '-')})"
        names = (" or ".join(f"`{name}`" for name in [e.name, *e.aliases]) for e in entries)
        rows.append([link, ", ".join(names)])
    return table(["Family", "Names"], rows)


def dtypes_in_words(op: _ops.Op) -> str:
    if op.dtypes is None:
        return "Any"
    words, rest = [], set(op.dtypes)
    for word, dtypes in DTYPE_WORDS.items():
        if dtypes <= rest:
            words.append(word)
            rest -= dtypes
    text = ", ".join([*words, *sorted(rest)])
    if op.checked:
        text += " (first input)" if op.checked == 1 else f" (first {op.checked} inputs)"
    return text[0].upper() + text[1:] if words else text


def onnx_table(names: Collection[str]) -> str:
    rows = []
    for name in sorted(names, key=lambda name: name.rpartition(".")[2].lower()):
        op = _ops.OPS[name]
        choices = (
            f"`{attribute}`: " + ", ".join(str(value) for value in sorted(values) if value != "")
            for attribute, values in op.choices.items()
        )
        rows.append([name.rpartition(".")[2], dtypes_in_words(op), "; ".join(choices)])
    return table(["Op", "Dtypes", "Attributes"], rows)


def foreign_ops() -> list[str]:
    """Those that are ONNX Runtime's, and not in the standard."""
    return [name for name, op in _ops.OPS.items() if op.schema is not None]


def onnx_ops() -> str:
    blocks = [
        ONNX_HEAD,
        "## Standard ops",
        onnx_table(_ops.OPS.keys() - foreign_ops()),
        "## ONNX Runtime ops",
        "All but SimplifiedLayerNormalization are in the domain `com.microsoft`.",
        onnx_table(foreign_ops()),
    ]
    return "\n\n".join(blocks) + "\n"


def with_block(page: str, block: str) -> str:
    """The page, with `block` in place of its generated part."""
    start, end = "<!-- tools/manual.py makes this part. -->", "<!-- End of the generated part. -->"
    before, rest = (DOCS / page).read_text(encoding="utf-8").split(start)
    return f"{before}{start}\n\n{block}\n\n{rest[rest.index(end) :]}"


def generated() -> dict[str, str]:
    """What each file in docs/ should hold."""
    foreign = ", ".join(sorted(name.rpartition(".")[2] for name in foreign_ops()))
    return {
        "reference.md": reference(),
        "api.md": with_block("api.md", index()),
        "onnx-ops.md": onnx_ops(),
        "onnx.md": with_block("onnx.md", textwrap.fill(f"{foreign}.", 120)),
        **charts_of((DOCS / "performance.md").read_text(encoding="utf-8")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    only_checks = parser.parse_args().check
    stale = {
        name: text
        for name, text in generated().items()
        if not (DOCS / name).exists() or (DOCS / name).read_text(encoding="utf-8") != text
    }
    if only_checks and stale:
        sys.exit(f"out of date in docs/: {', '.join(stale)}. Run `python -m tools.manual`.")
    for name, text in stale.items():
        (DOCS / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
