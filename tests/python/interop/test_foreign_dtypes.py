"""Every `dtype` argument takes TensorFlow's and PyTorch's dtype objects."""

import importlib
import inspect

import numpy as np
import pytest

import opkiln as ok
from support import dtypes
from support.calls import public_names
from support.checks import assert_identical, raises_from
from support.odd_objects import tensorflow_dtype, torch_dtype

X = np.float32([[1, 2], [3, 5]])
# The arguments before `dtype`, where they are not just X.
ARGUMENTS = {
    "arange": (3,),
    "average": ([X, X],),
    "fill": (2, 7),
    "full_like": (X, 7),
    "ones": (2,),
    "zeros": (2,),
}
FUNCTIONS = {
    function.__name__: function
    for function in (getattr(ok, name) for name in public_names())
    if inspect.isfunction(function) and "dtype" in inspect.signature(function).parameters
}
NAMES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64", "complex64"]


def call(name, dtype):
    if name == "astype":
        return ok.astype(X, dtype)
    return FUNCTIONS[name](*ARGUMENTS.get(name, (X,)), dtype=dtype)


@pytest.mark.parametrize("foreign", [tensorflow_dtype, torch_dtype])
@pytest.mark.parametrize("name", ["astype", *sorted(FUNCTIONS.keys() - {"astype"})])
def test_every_dtype_argument_takes_them(foreign, name):
    result = call(name, foreign("float64"))

    assert result.dtype == np.float64
    assert_identical(result, call(name, "float64"))


def test_a_compiled_function_takes_them():
    compiled = ok.compile(lambda x, dtype: x.astype(dtype).sum(dtype=dtype))
    assert_identical(compiled(X, torch_dtype("int16")), np.int16(11))


@pytest.mark.parametrize("dtype", [tensorflow_dtype("resource"), torch_dtype("qint8")], ids=repr)
@pytest.mark.parametrize("name", ["astype", "asarray", "zeros"])
def test_one_that_numpy_lacks_is_named(name, dtype):
    with raises_from(name, TypeError, f"{dtype!r} has no NumPy dtype"):
        call(name, dtype)


def test_tensorflows_string_is_bytes():
    assert_identical(ok.constant(["a", "bc"], tensorflow_dtype("string")), np.array([b"a", b"bc"]))


@pytest.mark.long
@pytest.mark.parametrize("package", ["tensorflow", "torch"])
def test_the_real_objects_are_read(package):
    module = importlib.import_module(package)
    for name in NAMES:
        assert ok.fill(2, 1, getattr(module, name)).dtype == np.dtype(name)
    assert ok.ones(2, module.bfloat16).dtype == dtypes.BFLOAT16
    with raises_from("fill", TypeError, "qint8 has no NumPy dtype"):
        ok.fill(2, 1, module.qint8)
