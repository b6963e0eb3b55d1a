"""Valid calls of every public callable, and wrong values to put in them, all as source text.

Text makes each failure its own reproduction. `a(*shape)` is an array in the dtype and layout of the
case; `support.fuzzing` defines it and the other names. The calls of ops come from their specs.
"""

import importlib.util
import inspect

import opkiln as ok
from specs import SPECS
from support.calls import public_names

_PAIR = "[a(2, 3), a(2, 3)]"
_STATES = "[{'w': a(2, 3), 'b': a(3)}, {'w': a(2, 3), 'b': a(3)}]"
_NESTED = "[{'layer': {'w': a(2, 3)}}, {'layer': {'w': a(2, 3)}}]"
# By each of an op's names, aliases included.
_SPECS = {
    f"ok.{name}": spec
    for name in public_names()
    for spec in SPECS.values()
    if getattr(ok, name) is spec.function
}

_RAW_OPS = {
    "Concat": [f"0, {_PAIR}, name='x'"],
    "ConcatV2": ["[a(2, 2), [[1, 2]]], 0", "[[b'a'], ['bc']], 0, name='x'"],
    "ConcatOffset": ["1, [(2, 3), (2, 5)], name='x'"],
    "Const": ["[1, 2], 'f4', name='x'"],
    "Fill": ["[2, 3], 1.5, name='x'"],
    "ZerosLike": ["a(2, 3), name='x'"],
    "AddN": [f"{_PAIR}, name='x'"],
    "Tile": ["a(2, 3), [2, 2], name='x'"],
}

# The arguments of one or more valid calls, by the expression that gives the callable.
CALLS = {
    **{name: spec.fuzzed for name, spec in _SPECS.items()},
    **{f"ok.raw_ops.{name}": calls for name, calls in _RAW_OPS.items()},
    **{f"ok.tf.raw_ops.{name}": calls for name, calls in _RAW_OPS.items()},
    "ok.asarray": ["a(2, 3), 'f8', device='cpu'", "[1, 2], 'i1'"],
    "ok.to_numpy": ["a(2, 3)"],
    "ok.synchronize": ["'cpu'"],
    "ok.set_num_threads": ["2"],
    "ok.explain": ["ok.tile, a(2, 3), (2, 2), out=a(4, 6)"],
    "ok.Program": ["ok.add, a(2, 3), a(3), precision='exact'", "returning((a(3), a(2))), a(2)"],
    "program.__call__": ["a(2, 3), a(3)"],
    "program.profile": ["a(2, 3), a(3)"],
    "ok.compile": ["ok.add, precision='exact'"],
    "compiled.__call__": ["a(2, 3), a(3), axis=-1", "a(2, 3), b=2"],
    "compiled.profile": ["a(2, 3), a(3), axis=-1"],
    "ok.average": [f"{_PAIR}, weights=[1, 3]", _STATES, f"{_NESTED}, dtype='c16'"],
    "ok.RunningAverage": ["dtype='f4'"],
    "mean.add": ["{'w': a(2, 3), 'b': a(3)}, 2.0"],
    "mean.merge": ["mean_of({'w': a(2, 3), 'b': a(3)})"],
    "ok.onnx.load": ["MODEL, device='cpu', keep_on_device=False, seed=1, precision='exact'"],
    "model.__call__": ["a(2, 3), a(3)"],
    "model.run": ["{'x': a(2, 3), 'b': a(3)}"],
    "model.profile": ["a(2, 3), a(3)"],
    "ok.onnx.backend.prepare": ["MODEL, 'CPU'"],
    "ok.onnx.backend.run_model": ["MODEL, [a(2, 3), a(3)], 'CPU'"],
    "ok.onnx.backend.supports_device": ["'CPU'"],
    "ok.dask.add_n": ["[lazy(2, 3), lazy(2, 3)], weights=[1, 3]"],
    "ok.dask.average": ["[lazy(2, 3), lazy(2, 3)], weights=[1, 3]"],
}

# The names that may start a message, where they are not just the callable's own.
BLAMED = {
    **{name: [spec.name] for name, spec in _SPECS.items()},
    "ok.explain": ["explain", "tile"],
    "ok.Program": ["Program", "add"],
    "program.__call__": ["Program"],
    "program.profile": ["Program"],
    "compiled.__call__": ["compile", "add", "softmax"],
    "compiled.profile": ["compile", "add", "softmax"],
    "mean.add": ["RunningAverage.add"],
    "mean.merge": ["RunningAverage.merge"],
    "model.__call__": ["model"],
    "model.run": ["model"],
    "ok.onnx.backend.prepare": ["load"],
    "ok.onnx.backend.run_model": ["load", "model"],
    "ok.dask.add_n": ["add_n", "dask.add_n"],
    "ok.dask.average": ["average", "dask.average"],
}

# Records and the results of calls, which take no argument that could be wrong.
PLAIN_TYPES = {"ok.Array", "ok.Device", "ok.DeviceError", "ok.Step", "ok.onnx.TensorInfo"}

# A size is either small, or so large that no array of it fits under the cap on memory.
SIZES = ["0", "1", "2", "3", "9", "65", "2**31", "2**32 + 1", "2**40", "2**59"]
INTEGERS = [
    *SIZES,
    *["-1", "-2", "-65", "2**31 - 1", "-2**31", "2**60", "2**62", "2**63 - 1", "-2**63", "2**63"],
    *["2**64", "-2**64", "10**5000", "np.uint64(2**64 - 1)", "np.int8(-128)", "np.array(2)"],
]
# Each has billions of items and takes no memory.
VAST = [
    *["vast(2**40)", "vast(2, 2**40)", "vast(2**40, 3)", "vast(2**61, dtype='i1')"],
    *["vast(2**40, dtype='i8')", "vast(1, 2**20, 2**20, 4)", "np.empty((2**60, 0), 'f4')"],
    *["np.empty((0, 2**60), 'f4')", "Tensor(vast(2**40))", "range(2**40)", "range(2**70)"],
]
OTHERS = [
    *["None", "True", "...", "object()", "1.5", "-0.0", "1e308", "np.nan", "-np.inf", "1j"],
    *["''", "'x'", "'same'", r"'a\0b'", r"'\ud800'", "b'x'", "bytearray(2)", "memoryview(b'ab')"],
    *["Fraction(1, 3)", "Decimal(2)", "slice(1)", "np.True_", "np.datetime64(1, 's')"],
    *["[]", "()", "[[]]", "{}", "{1, 2}", "{0: 1}", "iter([1, 2])", "[None]", "[[1], [1, 2]]"],
    *["[1] * 64", "[1] * 65", "[2] * 64", "[2**32, 2**32]", "[10**5000]", "['a', 1]", "(1, 2, 3)"],
    *["nested(64)", "nested(5000)", "holding_itself()"],
    *["np.zeros((), 'f4')", "np.zeros(0)", "np.ones((1,) * 64, 'f4')", "np.array([1, 2])"],
    *["np.ones((2, 3), bool)", "np.ones((2, 3), 'c8')", "np.ones((2, 3), 'g')"],
    *["np.ones((2, 3), 'O')", "np.ones((2, 3), 'U2')", "np.zeros((2, 3), 'V0')"],
    *["np.full((2, 3), b'\\xff')", "np.ones((2, 3), 'M8[s]')", "np.ones((2, 3), 'i1,f4')"],
    *["np.array(['a'], 'T')", "np.ma.ones((2, 3), 'f4')", "np.matrix([[1, 2, 3], [4, 5, 6]])"],
    *["np.full((2, 3), np.nan)", "vast(2, 3)", "CudaTensor(vast(2))", "stale_stand_in()"],
    *["'O'", "'U'", "'S'", "'V'", "'M8'", "'>f2'", "'(2,3)f4'", "'f4,,'", "'V2147483647'"],
    *["'bfloat16'", "'float8_x'", "np.dtype([])", "np.dtypes.StringDType()", "'cpu:1'"],
    *["Claiming(5, [1])", "Claiming(1, [1, 2, 3])", "Claiming(-1, [])", "Claiming(2**62, [])"],
    *["having(__index__='1')", "having(__array__=1)", "having(__dlpack__=1)"],
    *["having(__dlpack__=None, __dlpack_device__=(1, 0))", "Failing()"],
]
WRONG = [*INTEGERS, *VAST, *OTHERS]


def _methods(name, cls):
    members = inspect.getmembers(cls, inspect.isfunction)
    return {f"{name}.{n}": f for n, f in members if n == "__call__" or not n.startswith("_")}


def is_installed(name):
    """Whether the optional package that the callable `name` needs is here."""
    needs = "dask" if "dask" in name else "onnx" if "onnx" in name or "model." in name else "numpy"
    found = importlib.util.find_spec(needs)
    # Without the package, the folder tests/python/onnx is found instead. It has no origin.
    return found is not None and found.origin is not None


def public_callables():
    """Return every public function, class and method by the name that it has in `CALLS`."""
    found = _methods("program", ok.Program) | _methods("mean", ok.RunningAverage)
    found |= _methods("compiled", type(ok.compile(ok.add)))
    modules = [ok, ok.tf]
    for name in filter(is_installed, ["opkiln.onnx", "opkiln.dask"]):
        modules.append(importlib.import_module(name))
    if is_installed("onnx"):
        found |= _methods("model", ok.onnx._model.Model)
    for module in modules:
        for name in public_names() if module is ok else module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                modules.append(value)
            elif callable(value):
                found[f"{module.__name__.replace('opkiln', 'ok')}.{name}"] = value
    return {name: value for name, value in found.items() if name not in PLAIN_TYPES}
