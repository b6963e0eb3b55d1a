"""Throws wrong arguments at public callables: `python -m support.fuzzing [NAME...]`.

Each callable gets a process of its own, with a cap on its memory and on each call's CPU time.
The output is JSON: by name, the faults that were found, and how many calls were made and refused.
"""

import ast
import collections
import contextlib
import dataclasses
import decimal
import fractions
import functools
import itertools
import json
import math
import mmap
import os
import random
import re
import resource
import signal
import sys
import traceback
import warnings

import hypothesis
import numpy as np
from hypothesis import strategies as st

import opkiln as ok
from opkiln import _core
from specs import ops_where
from support import devices, dlpack, dtypes, layouts, odd_objects
from support.memory import IS_SANITIZED, cap_memory
from support.public_calls import BLAMED, CALLS, INTEGERS, SIZES, WRONG, is_installed

CONTRACT = (TypeError, ValueError, OverflowError, MemoryError, ok.DeviceError)
SPARE_BYTES = 512 << 20
CALL_CPU_SECONDS = 200 if IS_SANITIZED else 10  # Some valid cases reduce 2^33 items.
IS_LONG = devices.PROFILE == "long"
EXAMPLES = 350 if IS_LONG else 25
SWEPT_SHARE = 1 if IS_LONG else 0.2  # Of the cases that can be listed.
RECORDABLE = {f"ok.{op}" for op in ops_where(lambda spec: spec.returns != "shapes")}
DTYPES = ["f4", "f4", "f4", "f2", "bfloat16", "f8", "i1", "u8", "c8", "?", "S3", "m8[s]"]
MAX_REAL_ITEMS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    arguments: str
    dtype: str = "f4"
    layouts: tuple[str, ...] = ("dense",)  # Its arrays take them in turn.
    mode: str = "eager"  # Or "threaded", "explained" or "recorded".


@functools.cache
def slots(arguments):
    """Return (start, end, is_size) for each argument and each part of one, inner parts first."""
    found = []

    def visit(node, is_size=False):
        if isinstance(node, ast.Call):
            for child in node.args:
                visit(child, getattr(node.func, "id", "") in ("a", "lazy"))
        for child in [*getattr(node, "elts", []), *getattr(node, "values", [])]:
            visit(child)
        found.append((node.col_offset - 2, node.end_col_offset - 2, is_size))

    call = ast.parse(f"f({arguments})", mode="eval").body
    for node in [*call.args, *(keyword.value for keyword in call.keywords)]:
        visit(node)
    return found


def replacements(slot):
    return SIZES if slot[2] else WRONG


def replaced(arguments, changes):
    """Apply {slot: text}. Of two slots that overlap, one is left as it is."""
    limit = len(arguments)
    for (start, end, _), text in sorted(changes.items(), reverse=True):
        if end <= limit:
            arguments, limit = arguments[:start] + text + arguments[end:], start
    return arguments


def single_mistakes(name):
    """Every wrong value in every place."""
    for arguments in CALLS[name]:
        for slot in slots(arguments):
            for text in replacements(slot):
                yield Case(name, replaced(arguments, {slot: text}))


def resized(arguments, sizes):
    """Apply {old: new} to the sizes of all arrays, so that their shapes still agree."""
    places = [slot for slot in slots(arguments) if slot[2]]
    return replaced(
        arguments, {s: sizes.get(arguments[s[0] : s[1]], arguments[s[0] : s[1]]) for s in places}
    )


def sizes_in(arguments):
    return sorted({arguments[start:end] for start, end, is_size in slots(arguments) if is_size})


def extreme_shapes(name):
    """One or two axes at their extremes: an empty array may have one that no loop can finish."""
    modes = ["eager", "recorded"] if name in RECORDABLE else ["eager"]
    for arguments, mode in itertools.product(CALLS[name], modes):
        for olds in itertools.combinations_with_replacement(sizes_in(arguments), 2):
            for news in itertools.product(["0", "1", "2**40"], repeat=2):
                yield Case(name, resized(arguments, dict(zip(olds, news, strict=True))), mode=mode)


def drawn_cases(name):
    """Up to two wrong values, in any shape, dtype, layout and mode."""

    def reshaped(arguments):
        olds = st.sampled_from(sizes_in(arguments) or [""])
        sizes = st.dictionaries(olds, st.sampled_from(SIZES), max_size=2)
        return sizes.map(lambda sizes: resized(arguments, sizes))

    @st.composite
    def spoiled(draw):
        arguments, changes = draw(valid), {}
        for _ in range(draw(st.sampled_from([1, 2, 0]))):
            start, end, is_size = slot = draw(st.sampled_from(slots(arguments)))
            # Another integer gets further than another type does.
            keeps_type = arguments[start:end].isdigit() and not is_size and draw(st.booleans())
            changes[slot] = draw(st.sampled_from(INTEGERS if keeps_type else replacements(slot)))
        return replaced(arguments, changes)

    valid = st.one_of([*map(reshaped, CALLS[name])])
    modes = ["eager", "threaded", *["explained", "recorded"] * (name in RECORDABLE)]
    return st.builds(
        Case,
        st.just(name),
        spoiled(),
        st.sampled_from(DTYPES),
        st.tuples(*[st.sampled_from([layout.__name__ for layout in layouts.ALL])] * 3),
        st.sampled_from(modes),
    )


def mean_of(item):
    mean = ok.RunningAverage()
    mean.add(item)
    return mean


def namespace(name):
    """Return the names that the calls of `name` use, but for `a`."""
    names = vars(odd_objects) | vars(dlpack) | {"mean_of": mean_of}
    names |= {"Fraction": fractions.Fraction, "Decimal": decimal.Decimal}
    matrix, row = np.ones((2, 3), "f4"), np.ones(3, "f4")
    if name.startswith("program."):
        names["program"] = ok.Program(lambda x, b: ok.softmax(ok.add(x, b)), matrix, row)
    elif name.startswith("compiled."):
        names["compiled"] = ok.compile(lambda x, b, axis=0: ok.softmax(ok.add(x, b), axis))
    elif name.startswith("mean."):
        names["mean"] = mean_of({"w": matrix, "b": row})
    elif name.startswith("ok.dask."):
        import dask.array

        names["lazy"] = lambda *shape: dask.array.ones(shape, chunks=-1, name="ones" + str(shape))
    elif name.startswith(("model.", "ok.onnx.")):
        import onnx.parser

        names["MODEL"] = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["": 20]>'
            "m (float[N, 3] x, float[3] b) => (float[N, 3] y) { s = Add(x, b) y = Softmax(s) }"
        ).SerializeToString()
        names["model"] = ok.onnx.load(names["MODEL"])
    return names


def recorded(op, args, kwargs):
    """Record the call with stand-ins for the arrays of its first argument, and replay it."""
    first, *rest = args
    if type(first) is list and first and all(type(x) is np.ndarray for x in first):
        return ok.Program(lambda *x: op(list(x), *rest, **kwargs), *first)(*first)
    return ok.Program(lambda x: op(x, *rest, **kwargs), first)(first)


class Judge:
    """Runs cases, and notes each one that breaks the contract."""

    def __init__(self, name, journal):
        self.names, self.journal = namespace(name), journal
        self.callable = eval(name, self.names)
        self.blamed = BLAMED.get(name, [name.rpartition(".")[2]])
        self.allowed = (*CONTRACT, OSError) if "onnx" in name else CONTRACT  # It opens files.
        if name in ("ok.take", "ok.take_along_axis"):
            self.allowed = (*CONTRACT, IndexError)
        self.counts, self.faults = collections.Counter(), {}

    def _arguments(self, case):
        """Return them, and each array that `a` made with a copy of its bytes."""
        usual = np.dtype(dtypes.BFLOAT16 if case.dtype == "bfloat16" else case.dtype)
        turns, made = itertools.cycle(case.layouts), []

        def a(*shape, dtype=usual):
            dtype, layout = np.dtype(dtype), getattr(layouts, next(turns))
            if math.prod(n or 1 for n in shape) > MAX_REAL_ITEMS:
                return odd_objects.vast(*shape, dtype=dtype)
            if layout is not layouts.dense and layout not in layouts.available_for(dtype):
                layout = layouts.dense
            x = layout((np.arange(math.prod(shape)) % 7 - 3).astype(dtype).reshape(shape))
            made.append((x, getattr(x, "array", x).tobytes()))
            return x

        self.names |= {"a": a, "f": lambda *args, **kwargs: (args, kwargs)}
        return *eval(f"f({case.arguments})", self.names), made

    def _call(self, case, args, kwargs):
        if case.mode == "explained":
            return ok.explain(self.callable, *args, **kwargs)
        if case.mode == "recorded":
            return recorded(self.callable, args, kwargs)
        return self.callable(*args, **kwargs)

    def _fault_in(self, case, error):
        blamed = [*self.blamed, *["Program"] * (case.mode == "recorded")]
        if isinstance(error, odd_objects.CallersError):
            return None
        if not isinstance(error, self.allowed):
            return "an exception outside the contract"
        if not re.match(rf"({'|'.join(blamed)})(: |\(\) )", str(error)):
            return None if isinstance(error, OSError) else "a message without the op's name"
        return None

    def run(self, case):
        """Return whether the call succeeded."""
        self.journal[:] = repr(case).encode().ljust(len(self.journal))
        signal.setitimer(signal.ITIMER_PROF, CALL_CPU_SECONDS)  # Its signal ends the process.
        try:
            args, kwargs, made = self._arguments(case)
        except (*CONTRACT, odd_objects.CallersError):  # These arguments cannot be made.
            return False
        _core.ignore_thresholds(case.mode == "threaded")
        written, failure = [], None
        try:
            result = self._call(case, args, kwargs)
            written = result[:1] if type(result) is tuple else [result]
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"[:200]
            if fault := self._fault_in(case, error):
                self.faults.setdefault((fault, failure[:30]), f"{fault}: {case}: {failure}")
        for x, before in made:
            if getattr(x, "array", x).tobytes() != before and not any(x is y for y in written):
                self.faults.setdefault("changed", f"an argument changed: {case}: {failure}")
        self.counts.update(calls=1, refused=int(failure is not None))
        return failure is None


def examine(name, journal):
    judge, chance = Judge(name, journal), random.Random(name)
    ok.set_num_threads(3)
    cap_memory(SPARE_BYTES)

    def check_valid_calls():
        for arguments in CALLS[name]:
            if not judge.run(Case(name, arguments)):
                judge.faults[arguments] = f"a valid call fails: {name}({arguments})"

    check_valid_calls()
    for case in itertools.chain(single_mistakes(name), extreme_shapes(name)):
        if chance.random() < SWEPT_SHARE:
            judge.run(case)

    # The judge collects the faults, so that one does not hide the next.
    @hypothesis.seed(name)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(drawn_cases(name))
    def run_drawn(case):
        judge.run(case)

    run_drawn()
    check_valid_calls()
    return {"faults": list(judge.faults.values()), **judge.counts}


def examine_in_child(name):
    journal = mmap.mmap(-1, 1024)  # Shared: it holds the case that a dead child was running.
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            with open(writer, "w") as pipe:
                json.dump(examine(name, journal), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader) as pipe:
        report = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code == 0:
        return json.loads(report)
    how = {-signal.SIGPROF: "ran out of time"}.get(code, f"ended with status {code}")
    return {"faults": [f"the process {how} in {journal[:].decode().strip(chr(0) + ' ')}"]}


def main(names):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # What is loaded here is not loaded again in each child.
    hypothesis.settings(database=None)(hypothesis.given(st.integers(0, 1))(lambda _: None))()
    reports = {}
    for name in filter(is_installed, names):
        with contextlib.suppress(Exception):  # The child reports it.
            namespace(name)
        reports[name] = examine_in_child(name)
    json.dump(reports, sys.stdout, indent=1)


if __name__ == "__main__":
    main(sys.argv[1:] or CALLS)
