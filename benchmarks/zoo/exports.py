"""The models that are published only for PyTorch, and their export to ONNX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo.engines import Feed
from benchmarks.zoo.files import GPT2, GPT2_CACHE, WHISPER, pretrained
from benchmarks.zoo.inputs import PHOTOS, gpt2_feed, imagenet


def export(module: Any, call: Callable[..., Any], feed: Feed, path: Path, **options: Any) -> None:
    """Export `call(module, *inputs)`, with the exporter's default opset and rewrites."""
    import torch

    wrapper = torch.nn.Sequential(module).eval()
    wrapper.forward = lambda *inputs: call(module, *inputs)
    example = tuple(map(torch.from_numpy, feed.values()))
    options.update(input_names=list(feed), external_data=False, verbose=False)
    torch.onnx.export(wrapper, example, path, **options)


def logits(module: Any, x: Any) -> Any:
    return module(x).logits


def export_classifier(repo: str, path: Path, *, dynamic: bool = False) -> None:
    module = pretrained("AutoModelForImageClassification", repo)
    shapes = {"dynamic_shapes": (({0: "batch"},),)} if dynamic else {}
    export(module, logits, imagenet(2 if dynamic else 1), path, **shapes)


def export_mobilenet(path: Path) -> None:
    """The only model with seeded random weights. One batch of photos sets its statistics."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    module = transformers.MobileNetV2ForImageClassification(config)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    module.train()(torch.from_numpy(imagenet(len(PHOTOS))["x"]))
    export(module, logits, imagenet(1), path)


def export_whisper_encoder(path: Path) -> None:
    encoder = pretrained("WhisperModel", WHISPER).encoder
    silence = {"x": np.zeros((1, 80, 3000), np.float32)}
    export(encoder, lambda module, x: module(x).last_hidden_state, silence, path)


def export_gpt2(path: Path) -> None:
    """One graph for the prompt, whose past is empty, and for each later step."""
    import torch
    from transformers import DynamicCache

    def step(module: Any, ids: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
        kept = DynamicCache()
        for layer in range(len(past) // 2):
            kept.update(past[2 * layer], past[2 * layer + 1], layer)
        out = module(ids, attention_mask=mask, past_key_values=kept, use_cache=True)
        return out.logits, *(x for layer in kept.layers for x in (layer.keys, layer.values))

    free = torch.export.Dim.DYNAMIC
    shapes = (({1: free}, {1: free}, *({2: free} for _ in GPT2_CACHE)),)
    names = ["logits", *(f"present.{name}" for name in GPT2_CACHE)]
    module = pretrained("GPT2LMHeadModel", GPT2)
    feed = gpt2_feed(3, [np.zeros((1, 12, 5, 64), np.float32) for _ in GPT2_CACHE])
    export(module, step, feed, path, dynamic_shapes=shapes, output_names=names)
