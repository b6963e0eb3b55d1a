"""Tiny models as PyTorch exports them, and as ONNX Runtime's optimisers then leave them.

The libraries are imported on demand: the quick suite collects this file without them.
"""

import importlib

import numpy as np
import onnx
import pytest

from opkiln.onnx import load
from support import devices

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

TEXT = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "use_cache": False,
}
IDS = np.random.default_rng(0).integers(3, 50, (2, 7))
TOKENS = {"input_ids": IDS, "attention_mask": np.int64([[1] * 7, [1] * 4 + [0] * 3])}
PIXELS = {"pixel_values": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)}
# The options of each one's configuration, and its inputs.
MODELS = {
    "Bert": ({**TEXT, "attn_implementation": "eager"}, TOKENS),
    "Llama": ({**TEXT, "num_key_value_heads": 2}, TOKENS),
    "T5": (
        {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1},
        {"input_ids": IDS, "decoder_input_ids": IDS[:, :4].copy()},
    ),
    "Wav2Vec2": (
        {**TEXT, "conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)},
        {"input_values": PIXELS["pixel_values"].reshape(2, -1)},
    ),
    "ConvNextV2": ({"num_stages": 2, "hidden_sizes": [16, 32], "depths": [1, 1]}, PIXELS),
    "Swin": (
        {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
        PIXELS,
    ),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def export(name, path, *, dynamo=False, opset=17):
    """Return the inputs, and PyTorch's result."""
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    options, inputs = MODELS[name]

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            config = getattr(transformers, f"{name}Config")(**options)
            self.model = getattr(transformers, f"{name}Model")(config)

        def forward(self, first, second=None):
            return self.model(**dict(zip(inputs, (first, second), strict=False)))[0]

    torch.manual_seed(0)
    module, tensors = FirstOutput().eval(), tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(
        module,
        tensors,
        path,
        input_names=list(inputs),
        dynamo=dynamo,
        opset_version=opset,
        dynamic_axes=None if dynamo else {key: {0: "batch", 1: "length"} for key in inputs},
    )
    return inputs, module(*tensors).detach().numpy()


def assert_agrees(source, inputs, expected):
    for device in devices.under_test():
        (result,) = load(source, device=device).run(inputs).values()
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", MODELS)
def test_an_export_and_what_a_session_saves_of_it(name, tmp_path):
    ort = importlib.import_module("onnxruntime")
    inputs, expected = export(name, path := tmp_path / "model.onnx")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    ort.InferenceSession(path, options)

    assert_agrees(path, inputs, expected)
    assert_agrees(tmp_path / "saved.onnx", inputs, expected)


def test_the_newer_exporter(tmp_path):
    inputs, expected = export("Llama", path := tmp_path / "model.onnx", dynamo=True, opset=23)

    assert_agrees(path, inputs, expected)


@pytest.mark.parametrize("opset", [14, 17])
def test_the_optimiser_for_transformers(opset, tmp_path):
    optimizer = importlib.import_module("onnxruntime.transformers.optimizer")
    inputs, expected = export("Bert", path := tmp_path / "model.onnx", opset=opset)

    proto = optimizer.optimize_model(onnx.load(path), "bert", 4, 32, opt_level=0).model

    assert {"Attention", "SkipLayerNormalization"} <= {node.op_type for node in proto.graph.node}
    assert_agrees(proto, inputs, expected)
