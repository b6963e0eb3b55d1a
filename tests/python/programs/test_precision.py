"""`precision`, on programs, compiled functions and models."""

import pickle

import ml_dtypes
import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import opkiln as ok
import opkiln.onnx
from support.programs import maker


def conv_model(weights, **options):
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        conv (float[n, h, w, 32] x) => (y) {
            t = Transpose<perm=[0, 3, 1, 2]>(x) c = Conv(t, f) y = Transpose<perm=[0, 2, 3, 1]>(c)
        }""")
    proto.graph.initializer.append(numpy_helper.from_array(weights.transpose(3, 2, 0, 1), "f"))
    return opkiln.onnx.load(proto, **options)


MAKERS = {
    "program": lambda w, x, **options: ok.Program(lambda x: ok.conv2d(x, w), x, **options),
    "compile": lambda w, x, **options: ok.compile(lambda x: ok.conv2d(x, w), **options),
    "decorator": lambda w, x, **options: ok.compile(**options)(lambda x: ok.conv2d(x, w)),
    "model": lambda w, x, **options: conv_model(w, **options),
    "pickle": lambda w, x, **options: pickle.loads(pickle.dumps(conv_model(w, **options))),
    "inner": lambda w, x, **options: ok.compile(conv_model(w, **options)),
    "outer": lambda w, x, **options: ok.compile(conv_model(w), **options),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_an_exact_output_depends_only_on_its_window(rng, make):
    weights, x = maker(rng)(3, 3, 32, 32), maker(rng)(1, 30, 30, 32)
    spiked = x.copy()
    spiked[0, 13, 13] = 1e6

    def moved(precision):
        run = make(weights, x, precision=precision)
        return (run(x) != run(spiked)).any(-1).sum()

    assert moved("exact") == 9 < moved("default")


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


@pytest.mark.usefixtures("threads")  # Under this, the kernel runs on any processor.
@pytest.mark.parametrize(
    ("layer", "x_shape", "w_shape"),
    [
        (lambda x, w, b: ok.linear(x[..., 1:], w, b), (2, 53, 78), (77, 43)),
        (lambda x, w, b: ok.conv2d(x, w, b, stride=2, padding=1), (2, 9, 11, 5), (3, 3, 5, 43)),
        (lambda x, w, b: ok.conv2d(x, w, b, groups=2, dilation=2), (1, 9, 8, 14), (2, 2, 7, 50)),
    ],
    ids=["linear", "conv", "groups"],
)
def test_fast_products_round_their_factors_to_bfloat16(isa, rng, layer, x_shape, w_shape):
    make = maker(rng)
    x, weights, bias = make(*x_shape), make(*w_shape), make(w_shape[-1])
    sums = layer(rounded(x), rounded(weights), bias.astype(np.float64))
    skip = make(*sums.shape)

    program = ok.Program(lambda x: ok.relu(layer(x, weights, bias) + skip), x, precision="fast")

    np.testing.assert_allclose(program(x), np.maximum(sums + skip, 0), rtol=0, atol=2e-5)
    assert [step.kernel.split(".")[1] for step in program.profile(x)] == ["bfloat16"]


@pytest.mark.parametrize("make", ["program", "compile", "decorator", "model"])
@pytest.mark.parametrize(("precision", "error"), [("high", ValueError), (None, TypeError)])
def test_another_precision_is_refused(make, precision, error):
    with pytest.raises(error, match=r"^(Program|compile|load): precision is .*'exact', 'fast'"):
        MAKERS[make](
            np.ones((1, 1, 32, 1), "f4"), np.ones((1, 1, 1, 32), "f4"), precision=precision
        )
