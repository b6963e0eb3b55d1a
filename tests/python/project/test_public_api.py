"""The public names and signatures. A change that needs a line here altered breaks somebody."""

import builtins
import importlib
import inspect
import re

import onnx.parser
import pytest

import opkiln as ok
import opkiln.onnx
from opkiln.__main__ import main

RAW_OPS = [
    "AddN(inputs, name=None)",
    "Concat(concat_dim, values, name=None)",
    "ConcatOffset(concat_dim, shape, name=None)",
    "ConcatV2(values, axis, name=None)",
    "Const(value, dtype, name=None)",
    "Fill(dims, value, name=None)",
    "Tile(input, multiples, name=None)",
    "ZerosLike(x, name=None)",
]
# Each module's functions with their signatures, and its other public names.
MODULES = {
    "opkiln": [
        "Array",
        "Device",
        "DeviceError",
        "Program",
        "RunningAverage",
        "Step",
        "absolute(x, /, out=None)",
        "acos(x, /, out=None)",
        "acosh(x, /, out=None)",
        "add(a, b, /, out=None)",
        "add_n(arrays, /, *, weights=None, out=None)",
        "add_padded(arrays, /, channels=None, *, out=None)",
        "amax(x, /, axis=None, *, keepdims=False, out=None)",
        "amin(x, /, axis=None, *, keepdims=False, out=None)",
        "arange(start, /, stop=None, step=1, *, dtype=None, device=None, out=None)",
        "arccos(x, /, out=None)",
        "arccosh(x, /, out=None)",
        "arcsin(x, /, out=None)",
        "arcsinh(x, /, out=None)",
        "arctan(x, /, out=None)",
        "arctan2(a, b, /, out=None)",
        "arctanh(x, /, out=None)",
        "argmax(x, /, axis=None, *, keepdims=False, out=None)",
        "argmin(x, /, axis=None, *, keepdims=False, out=None)",
        "around(x, /, decimals=0, out=None)",
        "asarray(x, /, dtype=None, *, device=None)",
        "asin(x, /, out=None)",
        "asinh(x, /, out=None)",
        "astype(x, dtype, /, *, out=None)",
        "atan(x, /, out=None)",
        "atan2(a, b, /, out=None)",
        "atanh(x, /, out=None)",
        "attention(q, k, v, /, mask=None, *, causal=False, scale=None, out=None)",
        "average(items, /, *, weights=None, dtype=None)",
        "avg_pool2d(x, /, window, stride=None, padding='valid', *, dilation=1, "
        "ceil_mode=False, count_include_pad=False, out=None)",
        "bitwise_and(a, b, /, out=None)",
        "bitwise_invert(x, /, out=None)",
        "bitwise_left_shift(a, b, /, out=None)",
        "bitwise_not(x, /, out=None)",
        "bitwise_or(a, b, /, out=None)",
        "bitwise_right_shift(a, b, /, out=None)",
        "bitwise_xor(a, b, /, out=None)",
        "broadcast_to(x, /, shape, *, out=None)",
        "ceil(x, /, out=None)",
        "clip(x, /, min=None, max=None, out=None)",
        "concat(arrays, /, axis=0, out=None, *, dtype=None)",
        "concat_offset(shapes, axis=0)",
        "concatenate(arrays, /, axis=0, out=None, *, dtype=None)",
        "constant(value, dtype=None, *, device=None)",
        "conv2d(x, weights, /, bias=None, *, stride=1, padding='valid', dilation=1, groups=1, "
        "activation=None, out=None)",
        "conv_transpose2d(x, weights, /, bias=None, *, stride=1, padding=0, output_padding=0, "
        "dilation=1, groups=1, out=None)",
        "cos(x, /, out=None)",
        "cosh(x, /, out=None)",
        "cumsum(x, /, axis=None, *, dtype=None, include_initial=False, out=None)",
        "cumulative_sum(x, /, axis=None, *, dtype=None, include_initial=False, out=None)",
        "depthwise_conv2d(x, weights, /, bias=None, *, stride=1, padding='valid', dilation=1, "
        "activation=None, out=None)",
        "devices()",
        "divide(a, b, /, out=None)",
        "empty_cache()",
        "equal(a, b, /, out=None)",
        "erf(x, /, out=None)",
        "exp(x, /, out=None)",
        "expand_dims(x, /, axis)",
        "explain(fn, /, *args, **kwargs)",
        "expm1(x, /, out=None)",
        "fill(shape, fill_value, dtype=None, *, device=None, out=None)",
        "flip(x, /, axis=None, *, out=None)",
        "floor(x, /, out=None)",
        "floor_divide(a, b, /, out=None)",
        "fmod(a, b, /, out=None)",
        "full(shape, fill_value, dtype=None, *, device=None, out=None)",
        "full_like(x, /, fill_value, dtype=None, *, device=None, out=None)",
        "gelu(x, /, approximate='none', *, out=None)",
        "get_num_threads()",
        "greater(a, b, /, out=None)",
        "greater_equal(a, b, /, out=None)",
        "hard_sigmoid(x, /, alpha=0.16666666666666666, beta=0.5, *, out=None)",
        "hard_swish(x, /, *, out=None)",
        "invert(x, /, out=None)",
        "isfinite(x, /, out=None)",
        "isinf(x, /, out=None)",
        "isnan(x, /, out=None)",
        "layer_norm(x, /, weight=None, bias=None, *, eps=1e-05, out=None)",
        "left_shift(a, b, /, out=None)",
        "less(a, b, /, out=None)",
        "less_equal(a, b, /, out=None)",
        "linear(x, weights, /, bias=None, *, activation=None, out=None)",
        "log(x, /, out=None)",
        "log10(x, /, out=None)",
        "log1p(x, /, out=None)",
        "log2(x, /, out=None)",
        "log_softmax(x, /, axis=-1, *, out=None)",
        "logical_and(a, b, /, out=None)",
        "logical_not(x, /, out=None)",
        "logical_or(a, b, /, out=None)",
        "logical_xor(a, b, /, out=None)",
        "matmul(a, b, /, out=None)",
        "max_pool2d(x, /, window, stride=None, padding='valid', *, dilation=1, "
        "ceil_mode=False, return_indices=False, out=None)",
        "maximum(a, b, /, out=None)",
        "mean(x, /, axis=None, *, dtype=None, keepdims=False, out=None)",
        "minimum(a, b, /, out=None)",
        "mod(a, b, /, out=None)",
        "multiply(a, b, /, out=None)",
        "negative(x, /, out=None)",
        "not_equal(a, b, /, out=None)",
        "ones(shape, dtype=None, *, device=None, out=None)",
        "ones_like(x, /, dtype=None, *, device=None, out=None)",
        "pad(x, /, pad_width, mode='constant', *, constant_values=0, out=None)",
        "pad_stack(arrays, /, fill_value=0, *, side='right', out=None)",
        "power(a, b, /, out=None)",
        "prod(x, /, axis=None, *, dtype=None, keepdims=False, out=None)",
        "raw_ops",
        "reciprocal(x, /, out=None)",
        "relu(x, /, *, alpha=0.0, clip=None, out=None)",
        "remainder(a, b, /, out=None)",
        "reshape(x, /, shape)",
        "resize(x, /, size, method='linear', *, antialias=False, align_corners=False, out=None)",
        "right_shift(a, b, /, out=None)",
        "rms_norm(x, /, weight=None, *, eps=1e-06, out=None)",
        "rsqrt(x, /, out=None)",
        "set_num_threads(n)",
        "sigmoid(x, /, *, out=None)",
        "sign(x, /, out=None)",
        "silu(x, /, *, out=None)",
        "sin(x, /, out=None)",
        "sinh(x, /, out=None)",
        "softmax(x, /, axis=-1, *, out=None)",
        "softplus(x, /, *, out=None)",
        "split(x, /, indices_or_sections, axis=0)",
        "sqrt(x, /, out=None)",
        "square(x, /, out=None)",
        "squeeze(x, /, axis=None)",
        "stack(arrays, /, axis=0, out=None, *, dtype=None)",
        "std(x, /, axis=None, *, dtype=None, correction=0, keepdims=False, out=None)",
        "subtract(a, b, /, out=None)",
        "synchronize(device=None)",
        "take(x, indices, /, axis=None, out=None)",
        "take_along_axis(x, indices, /, axis=-1, *, out=None)",
        "tan(x, /, out=None)",
        "tanh(x, /, out=None)",
        "tile(x, /, reps, *, out=None)",
        "to_numpy(x, /)",
        "top_k(x, /, k, axis=-1, *, largest=True)",
        "transpose(x, /, axes=None, *, out=None)",
        "true_divide(a, b, /, out=None)",
        "trunc(x, /, out=None)",
        "var(x, /, axis=None, *, dtype=None, correction=0, keepdims=False, out=None)",
        "where(condition, a, b, /, *, out=None)",
        "zeros(shape, dtype=None, *, device=None, out=None)",
        "zeros_like(x, /, dtype=None, *, device=None)",
    ],
    "opkiln.raw_ops": RAW_OPS,
    "opkiln.tf": ["raw_ops"],
    "opkiln.tf.raw_ops": RAW_OPS,
    "opkiln.onnx": [
        "TensorInfo",
        "backend",
        "load(path_or_bytes_or_proto, *, device='cpu', keep_on_device=False, seed=None,"
        " precision='default')",
    ],
    "opkiln.onnx.backend": [
        "prepare(model, device='CPU', **options)",
        "run_model(model, inputs, device='CPU', **options)",
        "supports_device(device)",
    ],
    "opkiln.ort": [
        *["ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding"],
        *["InferenceSession", "ModelMetadata", "NodeArg", "OrtValue", "RunOptions"],
        *["SessionOptions", "capi"],
        "disable_telemetry_events()",
        "enable_telemetry_events()",
        "get_all_providers()",
        "get_available_providers()",
        "get_device()",
        "get_version_string()",
        "install()",
        "preload_dlls(*args, **kwargs)",
        "set_default_logger_severity(severity)",
        "set_default_logger_verbosity(verbosity)",
        "set_seed(seed)",
    ],
    "opkiln.dask": [
        "add_n(arrays, /, *, weights=None)",
        "average(items, /, *, weights=None)",
    ],
}

# A star import must not hide Python's own, so these are not in `__all__`.
BUILTINS = [
    "abs(x, /, out=None)",
    "all(x, /, axis=None, *, keepdims=False, out=None)",
    "any(x, /, axis=None, *, keepdims=False, out=None)",
    "max(x, /, axis=None, *, keepdims=False, out=None)",
    "min(x, /, axis=None, *, keepdims=False, out=None)",
    "pow(a, b, /, out=None)",
    "round(x, /, decimals=0, out=None)",
    "sum(x, /, axis=None, *, dtype=None, keepdims=False, out=None)",
    "compile(fn=Ellipsis, /, *, precision='default')",
]
ALIASES = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "around": "round",
    "bitwise_not": "bitwise_invert",
    "cumsum": "cumulative_sum",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "mod": "remainder",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "true_divide": "divide",
    "concatenate": "concat",
    "full": "fill",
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
    assert members(ok) - {"dask", "onnx", "ort", "tf"} == {
        *ok.__all__,
        *(s.split("(")[0] for s in BUILTINS),
    }
    assert re.match(r"\d+\.\d+\.\d+", ok.__version__)


def test_the_aliases_are_the_same_functions():
    for alias, name in ALIASES.items():
        assert getattr(ok, alias) is getattr(ok, name)


def test_a_star_import_hides_no_builtin():
    names = [text.split("(")[0] for text in BUILTINS]
    assert [name + signature(getattr(ok, name)) for name in names] == BUILTINS
    assert not set(ok.__all__) & set(dir(builtins))


def test_arrays_and_devices():
    assert members(ok.Array) == {
        *["shape", "dtype", "ndim", "size", "nbytes", "device"],
        *["T", "mT", "reshape", "astype", "item"],
        *["sum", "prod", "mean", "max", "min", "var", "std", "all", "any"],
        *["argmax", "argmin", "cumulative_sum", "cumsum"],
    }
    assert {"__array__", "__dlpack__", "__dlpack_device__"} <= set(dir(ok.Array))
    assert members(ok.Device) == {"id", "name", "kind", "dtypes"}
    assert issubclass(ok.DeviceError, RuntimeError)


def test_programs():
    program = ok.Program(ok.relu, [1.0])

    assert members(program) == {"profile"}
    assert signature(ok.Program) == "(fn, /, *example_inputs, precision='default')"
    assert signature(program) == signature(program.profile) == "(*inputs)"
    assert ok.Step._fields == ("op", "kernel", "shape", "seconds")


def test_compiled_functions():
    compiled = ok.compile(ok.relu)

    assert "compile" not in ok.__all__  # A star import must not hide Python's own.
    assert signature(ok.compile) == "(fn=Ellipsis, /, *, precision='default')"
    assert members(compiled) == {"profile"}
    assert signature(compiled) == signature(ok.relu)
    assert signature(compiled.profile) == "(*args, **kwargs)"


def test_running_averages():
    mean = ok.RunningAverage()

    assert signature(ok.RunningAverage) == "(*, dtype=None)"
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


def test_inference_sessions():
    session = ok.ort.InferenceSession

    assert members(session) == {
        *["run", "run_async", "run_with_ort_values", "io_binding", "run_with_iobinding"],
        *["get_inputs", "get_outputs", "get_overridable_initializers", "get_modelmeta"],
        *["get_session_options", "get_providers", "get_provider_options", "set_providers"],
        *["enable_fallback", "disable_fallback", "end_profiling"],
    }
    assert signature(session) == (
        "(path_or_bytes, sess_options=None, providers=None, provider_options=None, **kwargs)"
    )
    assert signature(session.run) == "(self, output_names, input_feed, run_options=None)"


RUNNING = "[-h] [--device DEVICE] [--threads N] [--precision {default,exact,fast}] [--profile]"


@pytest.mark.parametrize(
    ("words", "usage"),
    [
        ([], "[-h] [--version] {info,check,run,inspect,bench} ..."),
        (["info"], "info [-h]"),
        (["check"], "check [-h] [--device DEVICE]"),
        (["run"], f"run {RUNNING} [--output FILE] MODEL.onnx [INPUT ...]"),
        (["inspect"], "inspect [-h] MODEL.onnx"),
        (["bench"], f"bench {RUNNING} [--shape NAME=SHAPE] [--runs N] MODEL.onnx [INPUT ...]"),
    ],
)
def test_the_commands_and_their_flags(monkeypatch, capsys, words, usage):
    monkeypatch.setattr("sys.argv", ["opkiln", *words, "--help"])
    monkeypatch.setenv("PYTHON_COLORS", "0")
    with pytest.raises(SystemExit):
        main()

    printed = capsys.readouterr().out.split("\n\n")[0]
    assert " ".join(printed.split()) == f"usage: opkiln {usage}"
