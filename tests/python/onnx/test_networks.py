"""Whole networks agree with ONNX Runtime, and a real one knows a cat.

The libraries are imported on demand: the quick suite collects this file without them.
"""

import functools
import importlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest

from support import REPOSITORY, devices, processes

pytestmark = pytest.mark.long

EXPORTS = ["resnet18", "mobilenet_v2", "mobilenet_v3", "efficientnet_lite0"]
SAMPLES = ["squeezenet", "shufflenet", "densenet121", "inception_v2", "resnet50"]
# As a share of the largest logit. ONNX Runtime itself is up to 5e-6 from float64 on the exports.
TOLERANCE = 1e-4

# Unlike the `device` fixture, this leaves the host on its best instruction set.
on_each_device = pytest.mark.parametrize("place", [device.id for device in devices.under_test()])


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)  # For the benchmark's networks.
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


def load(model, device):
    return importlib.import_module("opkiln.onnx").load(model, device=device)


@functools.cache
def photos():
    return importlib.import_module("benchmarks.networks.photos").photos()


def exported(name, **options):
    exports = importlib.import_module("benchmarks.networks.exports")
    return exports.exported(name, **options) / exports.MODEL


def random_weights(rng, shape, op, position):
    """Values for input `position` of `op` that roughly keep the signal's size."""
    if op in ("Conv", "Gemm") and position == 1:
        # The usual gain of 2 would let residual sums grow until the biases no longer count.
        return rng.standard_normal(shape, np.float32) * math.sqrt(1.5 / math.prod(shape[1:]))
    is_scale = op == "Mul" or (op == "BatchNormalization" and position in (1, 4))
    return rng.uniform(*((0.8, 1.2) if is_scale else (-0.05, 0.05)), shape).astype(np.float32)


@functools.lru_cache(maxsize=1)
def sample(name):
    """A graph from the onnx wheel, with random weights for its constant ones and no softmax."""
    onnx = importlib.import_module("onnx")
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph = model.graph
    if graph.node[-1].op_type == "Softmax":
        graph.output[0].name = graph.node.pop().input[0]

    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = [info for info in graph.input if info.name not in constants]
    shapes = {key: x.shape for key, x in constants.items() if x.dtype == np.float32}
    nodes, unsqueezed = [], {}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shapes[node.output[0]] = tuple(constants.pop(node.input[0]))
        else:
            nodes.append(node)
    rng = np.random.default_rng(0)
    for node in nodes:
        if node.op_type == "Unsqueeze":
            unsqueezed[node.output[0]] = node.input[0]
            continue
        for position, key in enumerate(unsqueezed.get(key, key) for key in node.input):
            if key in shapes:
                constants[key] = random_weights(rng, shapes[key], node.op_type, position)

    tensors = [onnx.numpy_helper.from_array(x, key) for key, x in constants.items()]
    # A file this old lists its initializers among its inputs.
    inputs += [onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    graph.CopyFrom(onnx.helper.make_graph(nodes, name, inputs, graph.output, tensors))
    return model.SerializeToString()


def logits_from_onnx_runtime(model, batches):
    session = importlib.import_module("onnxruntime").InferenceSession(model)
    return [session.run(None, {session.get_inputs()[0].name: x})[0] for x in batches]


def assert_agrees(model, device, batches):
    expected = logits_from_onnx_runtime(model, batches)
    first, second = (logits[0] for logits in expected[:2])
    # Agreement would prove little if the logits hardly depended on the photo.
    assert np.abs(first - second).max() > 100 * TOLERANCE * np.abs(first).max()

    network = load(model, device)
    for x, logits in zip(batches, expected, strict=True):
        bound = TOLERANCE * np.abs(logits).max()
        np.testing.assert_allclose(network(x), logits, rtol=0, atol=bound, strict=True)


def two_photos():
    return [photos()[:1], photos()[1:2]]


@on_each_device
@pytest.mark.parametrize("name", EXPORTS)
def test_an_unchanged_pytorch_export_agrees(name, place):
    assert_agrees(exported(name), place, two_photos())


@on_each_device
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_graph_with_random_weights_agrees(name, place):
    assert_agrees(sample(name), place, two_photos())


def test_every_instruction_set_agrees(isa):
    assert_agrees(exported("mobilenet_v3"), "cpu", two_photos())


@on_each_device
def test_one_export_takes_any_batch_size(place):
    model = exported("mobilenet_v3", dynamic_batch=True)
    assert load(model, place).inputs[0].shape == (None, 3, 224, 224)
    assert_agrees(model, place, [photos()[:1], photos()[1:4], photos()[4:5]])


@on_each_device
def test_the_example_finds_that_the_cat_is_a_cat(place):
    done = processes.run([sys.executable, REPOSITORY / "examples/classify.py", "--device", place])

    guesses = [line.split("%") for line in done.stdout.splitlines()]
    # ImageNet has several kinds of cat, which share the probability.
    assert guesses[0][1].endswith(" cat")
    assert sum(float(percent) for percent, label in guesses if label.endswith(" cat")) > 90


def sentence_model():
    hub = importlib.import_module("huggingface_hub")
    return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@on_each_device
def test_a_text_model_agrees_on_any_batch_and_length(place, rng):
    session = importlib.import_module("onnxruntime").InferenceSession(sentence_model())
    model = load(sentence_model(), place)

    for shape in [(1, 1), (1, 13), (3, 50), (1, 512)]:
        ids = rng.integers(1000, 30000, shape)
        ids[1:, shape[1] // 2 :] = 0
        feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        (expected,) = session.run(None, feed)
        bound = 1e-5 * np.abs(expected).max()
        np.testing.assert_allclose(model(*feed.values()), expected, rtol=0, atol=bound, strict=True)


@on_each_device
def test_the_example_finds_the_sentence_about_bread(place):
    script = REPOSITORY / "examples/nearest_sentence.py"

    first, second, _ = processes.run(
        [sys.executable, script, "--device", place]
    ).stdout.splitlines()

    assert "dough" in first
    assert float(first.split()[0]) > float(second.split()[0]) + 0.3
