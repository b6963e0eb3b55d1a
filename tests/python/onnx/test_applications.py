"""Unchanged applications give on opkiln what they give on ONNX Runtime."""

import numpy as np
import pytest

from support import REPOSITORY

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(REPOSITORY)
    from benchmarks import applications

pytestmark = pytest.mark.long


def results_of(name):
    return [applications.run(name, engine)[0] for engine in applications.ENGINES]


def test_rapidocr():
    (texts, boxes, scores), theirs = results_of("rapidocr")

    assert texts == theirs[0]
    assert "harbour" in " ".join(texts)
    np.testing.assert_array_equal(boxes, theirs[1])
    np.testing.assert_allclose(scores, theirs[2], atol=1e-3)


def test_fastembed():
    np.testing.assert_allclose(*results_of("fastembed"), atol=1e-5, strict=True)


def test_piper():
    ours, theirs = results_of("piper")

    assert np.abs(ours).max() > 0.5
    np.testing.assert_allclose(ours, theirs, atol=2e-3, strict=True)
