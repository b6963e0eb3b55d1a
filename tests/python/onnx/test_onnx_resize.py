"""Resize and Upsample, in both layouts."""

import numpy as np
import pytest
from onnx_graphs import check, ints, normal

X = normal(1, 2, 5, 4)
COORDINATES = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"
MODES = [
    '"nearest"',
    '"nearest", nearest_mode="ceil"',
    '"linear"',
    '"linear", antialias=1',
    '"cubic", cubic_coeff_a=-0.5',
    '"cubic", exclude_outside=1',
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("coordinates", [*COORDINATES, "asymmetric"])
def test_one_axis_grows_and_the_other_shrinks(mode, coordinates):
    attributes = f'mode={mode}, coordinate_transformation_mode="{coordinates}"'
    nodes = f"""
        t = Transpose <perm=[0, 3, 1, 2]> (last)
        y = Resize <{attributes}> (x, "", "", sizes)
        z = Resize <{attributes}> (t, "", "", sizes)"""

    inputs = {"x": X, "last": X.transpose(0, 2, 3, 1).copy()}
    check(nodes, inputs, outputs="y, z", sizes=ints(1, 2, 8, 3))


@pytest.mark.parametrize(("policy", "shape"), [("not_larger", (5, 4)), ("not_smaller", (10, 8))])
def test_the_aspect_ratio_with_negative_axes(policy, shape):
    nodes = f'y = Resize <axes=[-1, -2], keep_aspect_ratio_policy="{policy}"> (x, "", "", sizes)'
    times = shape[0] // 5

    check(nodes, X, reference=[X.repeat(times, 2).repeat(times, 3)], sizes=ints(8, 5))


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, 'Upsample <mode="linear", scales=[1.0, 2.0]> (x)'),
        (9, 'Upsample <mode="linear"> (x, scales)'),
        (10, 'Resize <mode="linear"> (x, scales)'),
    ],
)
def test_old_opsets_are_asymmetric(opset, node):
    x, expected = np.float32([[0, 2, 6]]), np.float32([[0, 1, 2, 4, 6, 6]])

    check(f"y = {node}", x, opset=opset, reference=[expected], scales=np.float32([1, 2]))


def test_an_empty_batch():
    expected = np.zeros((0, 2, 10, 8), np.float32)

    check('y = Resize(x, "", s)', X[:0], reference=[expected], s=np.float32([1, 1, 2, 2]))
