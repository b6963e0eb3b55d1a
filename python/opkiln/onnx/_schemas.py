"""The inputs, outputs and attributes that each of ONNX's ops may have, by opset."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# The ops follow their schemas up to this opset. A later schema may mean something else.
NEWEST_OPSET = 27


class Schema(NamedTuple):
    inputs: str  # A letter for each, as _schemas.txt says.
    outputs: str
    attributes: dict[str, int]
    required: list[str]


@functools.cache
def _lines() -> dict[str, list[str]]:
    lines = defaultdict(list)
    for line in Path(__file__).with_suffix(".txt").read_text("ascii").splitlines():
        op, _, rest = line.partition(" ")
        lines[op].append(rest)
    return lines


@functools.lru_cache(1024)
def schema_of(op: str, opset: int) -> Schema | None:
    """Return None if that opset lacks the op."""
    for line in reversed(_lines().get(op, [])):
        since, inputs, outputs, *attributes = line.split()
        if int(since) <= opset:
            pairs = [attribute.split(":") for attribute in attributes]
            types = {name: int(code.rstrip("!")) for name, code in pairs}
            required = [name for name, code in pairs if code.endswith("!")]
            return Schema(inputs.strip("-"), outputs.strip("-"), types, required)
    return None


def _misfits(names: Sequence[str], letters: str, what: str) -> Iterator[str]:
    is_variadic = letters.endswith(("v", "V"))
    if len(names) > len(letters) and not is_variadic:
        yield f"it has {len(names)} {what}s, and may have {len(letters)}"
    for i in range(max(len(names), len(letters))):
        letter = letters[min(i, len(letters) - 1) :][:1]
        if i >= len(names):
            is_lacking = letter in ("r", "v")
        else:  # A variadic output that nothing reads needs no name.
            is_lacking = not names[i] and (letter == "r" or (what == "input" and letter != "o"))
        if is_lacking:
            yield f"it lacks {what} {i}"


def faults(proto: Any, schema: Schema) -> Iterator[str]:
    """Yield the ways in which a node, all of whose attributes are known, does not fit."""
    yield from _misfits(proto.input, schema.inputs, "input")
    yield from _misfits(proto.output, schema.outputs, "output")
    given: set[str] = set()
    for attribute in proto.attribute:
        name, code = attribute.name, schema.attributes[attribute.name]
        if name in given:
            yield f"it has {name} twice"
        given.add(name)
        messages = {4: attribute.t, 5: attribute.g, 11: attribute.sparse_tensor, 13: attribute.tp}
        if attribute.type != code or any((x is None) == (k == code) for k, x in messages.items()):
            yield f"its attribute {name} has the wrong type"
    yield from (f"it lacks {name}" for name in schema.required if name not in given)
