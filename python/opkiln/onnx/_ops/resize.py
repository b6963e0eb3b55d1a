"""Resize, and Upsample, which it replaced."""

from __future__ import annotations

import numpy as np

from opkiln.onnx._builder import Builder, Operand, Value
from opkiln.onnx._graph import Node

# The op numbers each in this order. The first is the default.
CHOICES = {
    "mode": ("nearest", "linear", "cubic"),
    "coordinate_transformation_mode": (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
}


def resize(graph: Builder, node: Node, x: Value, *given: Operand) -> Value:
    get = node.attributes.get
    mode, coordinates, rounding, aspect = (
        words.index(get(name, words[0])) for name, words in CHOICES.items()
    )
    roi, scales, sizes = (*given, None, None, None)[:3]
    if node.opset < 11:
        roi, scales = None, roi or graph.constant(get("scales", []), np.float32)
        coordinates = CHOICES["coordinate_transformation_mode"].index("asymmetric")
        rounding = len(CHOICES["nearest_mode"])
    if get("coordinate_transformation_mode") != "tf_crop_and_resize":
        roi = None
    return graph.op(
        "onnx.resize",
        [x, *map(graph.setting, (roi and graph.widened(roi), scales, sizes))],
        *(mode, coordinates, rounding, get("antialias", 0), get("exclude_outside", 0)),
        *(float(get("cubic_coeff_a", -0.75)), float(get("extrapolation_value", 0))),
        *(get("axes", []), aspect),
    )
