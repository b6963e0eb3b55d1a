"""Real models agree with ONNX Runtime, and the examples give the right answers with them.

The peer libraries are imported on demand: the quick suite collects this file without them.
"""

import functools
import importlib
import math
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import opkiln.onnx
from support import REPOSITORY, devices, processes

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(REPOSITORY)
    from benchmarks.zoo import inputs, models

pytestmark = pytest.mark.long

SAMPLES = ["squeezenet", "shufflenet", "densenet121", "inception_v2", "resnet50"]
TOLERANCE = 1e-4  # For those, as a share of the largest logit.

# Unlike the `device` fixture, this leaves the host on its best instruction set.
on_each_device = pytest.mark.parametrize("place", [device.id for device in devices.under_test()])


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


def assert_agrees(name, device, feeds):
    """One loaded model meets all the feeds."""
    model = opkiln.onnx.load(models.fetched(name), device=device)
    for feed in feeds:
        models.checked_error(name, list(model.run(feed).values()), models.reference(name, feed))


@on_each_device
@pytest.mark.parametrize("name", models.MODELS)
def test_a_model_of_the_zoo_agrees_at_each_of_its_sizes(name, place):
    model = models.MODELS[name]

    assert_agrees(name, place, [model.inputs(*size) for size in model.sizes])


@pytest.mark.parametrize("name", ["mobilenet_v2", "ocr_cls", "silero"])
def test_every_instruction_set_agrees(name, isa):
    model = models.MODELS[name]

    assert_agrees(name, "cpu", [model.inputs(*model.sizes[0])])


@on_each_device
def test_a_text_model_agrees_on_any_batch_and_length(place, rng):
    model = opkiln.onnx.load(models.fetched("minilm"), device=place)

    for shape in [(1, 1), (1, 13), (3, 50), (1, 512)]:
        ids = rng.integers(1000, 30000, shape)
        ids[1:, shape[1] // 2 :] = 0
        feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        (expected,) = models.reference("minilm", feed)
        bound = 1e-5 * np.abs(expected).max()
        np.testing.assert_allclose(model(*feed.values()), expected, rtol=0, atol=bound, strict=True)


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


@on_each_device
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_graph_with_random_weights_agrees(name, place):
    photos = inputs.imagenet(2)["x"][:, None]
    session = importlib.import_module("onnxruntime").InferenceSession(sample(name))
    first, second = (session.run(None, {session.get_inputs()[0].name: x})[0] for x in photos)
    # Agreement would prove little if the logits hardly depended on the photo.
    assert np.abs(first - second).max() > 100 * TOLERANCE * np.abs(first).max()

    model = opkiln.onnx.load(sample(name), device=place)

    for x, logits in zip(photos, (first, second), strict=True):
        bound = TOLERANCE * np.abs(logits).max()
        np.testing.assert_allclose(model(x), logits, rtol=0, atol=bound, strict=True)


@pytest.mark.parametrize("command", ["check", "speed", "shapes"])
def test_the_benchmark_runs(command):
    options = ["--only", "minilm", "--engines", "opkiln,ort", "--turns", "1"]

    done = processes.run(
        [sys.executable, "-m", "benchmarks.zoo", command, *options], cwd=REPOSITORY
    )

    assert "minilm" in done.stdout
    assert "FAIL" not in done.stdout


def example(name, *arguments):
    """Return the lines that it prints."""
    script = REPOSITORY / f"examples/{name}.py"
    return processes.run([sys.executable, script, *arguments]).stdout.splitlines()


@on_each_device
def test_the_example_finds_that_the_cat_is_a_cat(place):
    guesses = [line.split("%") for line in example("classify", "--device", place)]

    # ImageNet has several kinds of cat, which share the probability.
    assert guesses[0][1].endswith(" cat")
    assert sum(float(percent) for percent, label in guesses if label.endswith(" cat")) > 90


@on_each_device
def test_the_example_finds_the_sentence_about_bread(place):
    first, second, _ = example("nearest_sentence", "--device", place)

    assert "dough" in first
    assert float(first.split()[0]) > float(second.split()[0]) + 0.3


@on_each_device
def test_the_example_reads_the_page_from_the_top_down(place):
    files = models.fetched("ocr_det"), models.fetched("ocr_rec")

    lines = example("read_text", *files, "--device", place)

    assert lines[:6] == [
        "Region-based segmentation",
        "Let us first determine markers of the coins and the",
        "background. These markers are pixels that we can label",
        "unambiguously as either object or background. Here,",
        "the markers are found at the two extreme parts of the",
        "histogram of grey values:",
    ]


# What transformers' greedy search gives, on PyTorch.
CONTINUATION = "The best way to learn a language is to learn it from the language itself."


@on_each_device
def test_the_example_continues_a_text_as_pytorch_does(place):
    options = ["--model", models.fetched("gpt2"), "--tokens", "8", "--device", place]

    assert example("generate_text", *options) == [CONTINUATION]


def test_the_example_exports_the_model_that_it_lacks(tmp_path):
    lines = example("generate_text", "--model", tmp_path / "gpt2.onnx", "--tokens", "8")

    assert lines == [CONTINUATION]
