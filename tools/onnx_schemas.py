"""Print python/opkiln/onnx/_schemas.txt: what the installed onnx says of the ops that opkiln has.

python tools/onnx_schemas.py > python/opkiln/onnx/_schemas.txt
"""

from collections.abc import Iterator
from typing import Any

import onnx.defs

from opkiln.onnx._ops import OPS
from opkiln.onnx._schemas import NEWEST_OPSET

HEAD = """\
# Made by tools/onnx_schemas.py. A line has an op, the opset from which it holds, a letter for each
# input and for each output, and the attributes with ONNX's codes for their types. Of the letters,
# r is required, o optional, v one or more and V any number. A ! marks a required attribute.
"""


def letters(formals: list[Any], least: int) -> str:
    options = ("rov"[formal.option.value] for formal in formals)
    return "".join("V" if x == "v" and i >= least else x for i, x in enumerate(options)) or "-"


def lines() -> Iterator[str]:
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
    last = None
    for s in sorted(schemas, key=lambda s: (s.name, s.since_version)):
        attributes = [
            f"{n}:{a.type.value}{'!' * a.required}" for n, a in sorted(s.attributes.items())
        ]
        form = [letters(s.inputs, s.min_input), letters(s.outputs, s.min_output), *attributes]
        if s.name in OPS and s.since_version <= NEWEST_OPSET and (s.name, form) != last:
            yield " ".join([s.name, str(s.since_version), *form])
        last = s.name, form


if __name__ == "__main__":
    print(HEAD + "\n".join(lines()))
