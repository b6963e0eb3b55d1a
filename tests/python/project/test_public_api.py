"""The public names and signatures. A change that needs a line here altered breaks somebody."""

import importlib
import inspect
import re

import onnx.parser
import pytest

import opkiln as ok
import opkiln.onnx
from opkiln.__main__ import main

# Each module's functions with their signatures, and its other public names.
MODULES = {
    "opkiln": [
        "Array",
        "Device",
        "DeviceError",
        "Program",
        "RunningAverage",
        "Step",
        "add(a, b, /, out=None)",
        "add_n(arrays, /, *, weights=None, out=None)",
        "add_padded(arrays, /, channels=None, *, out=None)",
        "asarray(x, /, dtype=None, *, device=None)",
        "astype(x, dtype, /, *, out=None)",
        "average(items, /, *, weights=None)",
        "avg_pool2d(x, /, window, stride=None, padding='valid', *, dilation=1, "
        "ceil_mode=False, count_include_pad=False, out=None)",
        "clip(x, /, min=None, max=None, out=None)",
        "concat(arrays, /, axis=0, out=None, *, dtype=None)",
        "concat_offset(shapes, axis=0)",
        "concatenate(arrays, /, axis=0, out=None, *, dtype=None)",
        "constant(value, dtype=None, *, device=None)",
        "conv2d(x, weights, /, bias=None, *, stride=1, padding='valid', dilation=1, groups=1, "
        "activation=None, out=None)",
        "depthwise_conv2d(x, weights, /, bias=None, *, stride=1, padding='valid', dilation=1, "
        "activation=None, out=None)",
        "devices()",
        "divide(a, b, /, out=None)",
        "empty_cache()",
        "equal(a, b, /, out=None)",
        "erf(x, /, out=None)",
        "explain(fn, /, *args, **kwargs)",
        "fill(shape, fill_value, dtype=None, *, device=None, out=None)",
        "full(shape, fill_value, dtype=None, *, device=None, out=None)",
        "get_num_threads()",
        "greater(a, b, /, out=None)",
        "greater_equal(a, b, /, out=None)",
        "hard_sigmoid(x, /, alpha=0.16666666666666666, beta=0.5, *, out=None)",
        "hard_swish(x, /, *, out=None)",
        "less(a, b, /, out=None)",
        "less_equal(a, b, /, out=None)",
        "linear(x, weights, /, bias=None, *, activation=None, out=None)",
        "matmul(a, b, /, out=None)",
        "max_pool2d(x, /, window, stride=None, padding='valid', *, dilation=1, "
        "ceil_mode=False, return_indices=False, out=None)",
        "maximum(a, b, /, out=None)",
        "minimum(a, b, /, out=None)",
        "multiply(a, b, /, out=None)",
        "not_equal(a, b, /, out=None)",
        "pad(x, /, pad_width, mode='constant', *, constant_values=0, out=None)",
        "raw_ops",
        "relu(x, /, *, alpha=0.0, clip=None, out=None)",
        "reshape(x, /, shape)",
        "set_num_threads(n)",
        "sigmoid(x, /, *, out=None)",
        "softmax(x, /, axis=-1, *, out=None)",
        "split(x, /, indices_or_sections, axis=0)",
        "sqrt(x, /, out=None)",
        "stack(arrays, /, axis=0, out=None, *, dtype=None)",
        "subtract(a, b, /, out=None)",
        "synchronize(device=None)",
        "take(x, indices, /, axis=None, out=None)",
        "tile(x, /, reps, *, out=None)",
        "to_numpy(x, /)",
        "transpose(x, /, axes=None, *, out=None)",
        "where(condition, a, b, /, *, out=None)",
        "zeros_like(x, /, dtype=None, *, device=None)",
    ],
    "opkiln.raw_ops": [
        "AddN(inputs)",
        "Concat(concat_dim, values)",
        "ConcatOffset(concat_dim, shape)",
        "ConcatV2(values, axis)",
        "Const(value, dtype)",
        "Fill(dims, value)",
        "Tile(input, multiples)",
        "ZerosLike(x)",
    ],
    "opkiln.onnx": [
        "TensorInfo",
        "backend",
        "load(path_or_bytes_or_proto, *, device='cpu')",
    ],
    "opkiln.onnx.backend": [
        "prepare(model, device='CPU', **options)",
        "run_model(model, inputs, device='CPU', **options)",
        "supports_device(device)",
    ],
    "opkiln.dask": [
        "add_n(arrays, /, *, weights=None)",
        "average(items, /, *, weights=None)",
    ],
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n == "opkiln.dask")) for n in MODULES]
)
def test_a_module_has_exactly_its_names_and_signatures(name):
    module = importlib.import_module(name)
    values = {name: getattr(module, name) for name in module.__all__}
    found = {name + signature(v) if inspect.isfunction(v) else name for name, v in values.items()}
    assert found == set(MODULES[name])


def test_the_package_shows_no_other_name():
    assert members(ok) - {"dask", "onnx"} == {*ok.__all__, "compile"}
    assert re.match(r"\d+\.\d+\.\d+", ok.__version__)


def test_the_aliases_are_the_same_functions():
    assert (ok.concatenate, ok.full) == (ok.concat, ok.fill)


def test_arrays_and_devices():
    assert members(ok.Array) == {"shape", "dtype", "ndim", "size", "nbytes", "device"}
    assert {"__array__", "__dlpack__", "__dlpack_device__"} <= set(dir(ok.Array))
    assert members(ok.Device) == {"id", "name", "kind", "dtypes"}
    assert issubclass(ok.DeviceError, RuntimeError)


def test_programs():
    program = ok.Program(ok.relu, [1.0])

    assert members(program) == {"profile"}
    assert signature(ok.Program) == "(fn, /, *example_inputs)"
    assert signature(program) == signature(program.profile) == "(*inputs)"
    assert ok.Step._fields == ("op", "kernel", "shape", "seconds")


def test_compiled_functions():
    compiled = ok.compile(ok.relu)

    assert "compile" not in ok.__all__  # A star import must not hide Python's own.
    assert signature(ok.compile) == "(fn, /)"
    assert members(compiled) == {"profile"}
    assert signature(compiled) == signature(ok.relu)
    assert signature(compiled.profile) == "(*args, **kwargs)"


def test_running_averages():
    mean = ok.RunningAverage()

    assert signature(ok.RunningAverage) == "()"
    assert {name + signature(getattr(mean, name)) for name in members(mean)} == {
        "add(item, weight=1.0)",
        "merge(other)",
        "result()",
    }


def test_models():
    text = '<ir_version: 8, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    model = opkiln.onnx.load(onnx.parser.parse_model(text))

    assert members(model) == {"inputs", "outputs", "run", "profile"}
    assert signature(model) == signature(model.profile) == "(*inputs)"
    assert signature(model.run) == "(inputs, /)"
    assert opkiln.onnx.TensorInfo._fields == ("name", "shape", "dtype")


@pytest.mark.parametrize(
    ("words", "usage"),
    [
        ([], "[-h] {info,run} ..."),
        (["info"], "info [-h]"),
        (
            ["run"],
            "run [-h] [--device DEVICE] [--output FILE.npz] [--profile] MODEL.onnx [INPUT.npy ...]",
        ),
    ],
)
def test_the_commands_and_their_flags(monkeypatch, capsys, words, usage):
    monkeypatch.setattr("sys.argv", ["opkiln", *words, "--help"])
    monkeypatch.setenv("PYTHON_COLORS", "0")
    with pytest.raises(SystemExit):
        main()

    printed = capsys.readouterr().out.split("\n\n")[0]
    assert " ".join(printed.split()) == f"usage: opkiln {usage}"
