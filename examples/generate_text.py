"""Continue a text with a real language model, distilgpt2, whose cache stays on the device.

It needs opkiln's onnx extra and `pip install -r examples/requirements.txt`. The first run downloads
353 MB from the Hugging Face hub and exports it to ONNX, which also needs
`pip install torch transformers onnxscript`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import opkiln as ok
import opkiln.onnx

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE = 6, 12, 64
MOST_TOKENS = 1024
END_OF_TEXT = 50256


def cache_of(length: int) -> list[Any]:
    """The keys and the values of each layer."""
    return [np.zeros((1, HEADS, length, HEAD_SIZE), np.float32) for _ in range(2 * LAYERS)]


def generate(model: Any, prompt: list[int], count: int) -> Iterator[int]:
    """Yield the likeliest next token, `count` times or until the text ends."""
    new, cache = prompt, cache_of(0)
    for length in range(len(prompt), len(prompt) + count):
        logits, *cache = model([new], np.ones((1, length), np.int64), *cache)
        token = int(logits[0, -1].argmax())  # Only this number comes back from the device.
        if token == END_OF_TEXT:
            return
        yield token
        new = [token]


def export(path: Path) -> None:
    """Write one graph for the prompt, whose cache is empty, and for each later token."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    def step(ids: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = module[0](ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    module = torch.nn.Sequential(GPT2LMHeadModel.from_pretrained(MODEL, use_kernels=False)).eval()
    module.forward = lambda *inputs: step(*inputs)
    example = [np.ones((1, 3), np.int64), np.ones((1, 8), np.int64), *cache_of(5)]
    free = torch.export.Dim.DYNAMIC
    shapes = (({1: free}, {1: free}, *[{2: free}] * (2 * LAYERS)),)
    inputs = tuple(map(torch.from_numpy, example))
    torch.onnx.export(module, inputs, path, dynamic_shapes=shapes, verbose=False)


def continued(text: str, count: int, path: Path, device: str) -> str:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    prompt = tokenizer.encode(text).ids or [END_OF_TEXT]
    if len(prompt) + count > MOST_TOKENS:
        raise ValueError(
            f"the text would have {len(prompt) + count} tokens, of {MOST_TOKENS} at most"
        )
    if not path.exists():
        export(path)
    model = opkiln.onnx.load(path, device=device, keep_on_device=True)
    return str(tokenizer.decode([*prompt, *generate(model, prompt, count)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("text", nargs="?", default="The best way to learn a language is")
    add("--tokens", type=int, default=20, help="how many to add; default: %(default)s")
    add(
        "--model",
        type=Path,
        default="distilgpt2.onnx",
        help="made if missing; default: %(default)s",
    )
    add("--device", default="cpu", help="see `opkiln info`; default: %(default)s")
    args = parser.parse_args()
    try:
        print(continued(args.text, args.tokens, args.model, args.device))
    except (ImportError, OSError, ValueError, ok.DeviceError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
