"""Chains of elementwise ops run inside a reduction, and models inside compiled functions."""

import numpy as np
import onnx.parser
import pytest

import opkiln as ok
import opkiln.onnx
from support import devices
from support.programs import assert_same_results, checked_program, maker

SHAPES = [(701, 3), (37, 67), (2, 20011)]
MODEL = """<ir_version: 9, opset_import: ["": 20]>
    m (float[N, 3] x) => (float[N, 3] y) <float[3] b = {1, 2, 3}>
    { s = Add(x, b) y = Softmax(s) }"""


@pytest.mark.parametrize("op", ["sum", "mean", "max", "argmin"])
def test_a_chain_and_its_reduction_are_one_step(device, threads, op):
    def distance(a, b):
        return getattr(ok, op)(ok.square(ok.subtract(a, b)), -1)

    assert checked_program(distance, (37, 67), (37, 67)) == [f"subtract+square+{op}"]


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
@pytest.mark.parametrize("op", ["sum", "prod", "mean", "min", "any", "argmax", "var"])
def test_fusion_keeps_the_eager_bits_on_any_axes(isa, threads, op, dtype):
    for shape in SHAPES:
        for axis in (-1, 0, None):

            def fn(a, b, axis=axis):
                return getattr(ok, op)(ok.abs(ok.add(ok.multiply(a, b), a)), axis)

            for other in (shape, shape[1:], (shape[0], 1)):
                ops = checked_program(fn, shape, other, dtype=dtype, note=(shape, other, axis))
                assert ops[0].startswith("multiply+add+abs")


def test_a_chain_out_of_a_reduction_keeps_the_eager_bits(device):
    def softmax(x):
        powers = ok.exp(ok.subtract(x, ok.max(x, -1, keepdims=True)))
        return ok.divide(powers, ok.sum(powers, -1, keepdims=True))

    assert len(checked_program(softmax, (37, 67))) < 5


def test_terms_that_are_also_a_result_are_kept(device):
    def fn(x):
        squares = ok.square(x)
        return squares, ok.sum(squares, -1)

    checked_program(fn, (37, 67))


def test_a_model_runs_on_stand_ins(device, rng):
    model = opkiln.onnx.load(onnx.parser.parse_model(MODEL), device=devices.current())

    def fn(x):
        # Called eagerly, a model returns its results on the host.
        return ok.top_k(ok.asarray(model(ok.multiply(x, 2)), device=x.device), 2)

    checked_program(fn, (5, 3))
    compiled = ok.compile(fn)
    for rows in (1, 67):
        x = maker(rng)(rows, 3)
        assert_same_results(compiled(x), fn(x))


def test_a_model_checks_the_shape_of_a_stand_in():
    model = opkiln.onnx.load(onnx.parser.parse_model(MODEL))
    with pytest.raises(ValueError, match=r"\(2, 4\)"):
        ok.compile(lambda x: model(x))(np.ones((2, 4), "f4"))
