"""Embed sentences with a real text model, all-MiniLM-L6-v2, and find the nearest to a query.

The first run downloads 91 MB from the Hugging Face hub. It needs
`pip install -r examples/requirements.txt`.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import opkiln as ok
import opkiln.onnx

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The cat is asleep on the windowsill.",
    "Interest rates rose for the third time this year.",
    "Knead the dough for ten minutes, then leave it somewhere warm to rise.",
    "The train to Lisbon leaves from platform four.",
    "Our goalkeeper saved a penalty in the last minute.",
)
TOP = 3


@ok.compile
def unit_mean(states: Any, mask: Any) -> Any:
    """The direction of each sentence's mean token. `mask` is (batch, 1, length)."""
    total = ok.matmul(ok.astype(mask, states.dtype), states)
    length = ok.sqrt(ok.matmul(total, ok.transpose(total, (0, 2, 1))))
    return ok.reshape(ok.divide(total, length), (states.shape[0], -1))


class Embedder:
    def __init__(self, device: str) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.model = opkiln.onnx.load(hf_hub_download(MODEL, "onnx/model.onnx"), device=device)

    def __call__(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """A unit vector for each sentence. A batch is only as long as its longest sentence."""
        encodings = [self.tokenizer.encode(sentence) for sentence in sentences]
        length = max(sum(encoding.attention_mask) for encoding in encodings)
        ids = np.array([[*encoding.ids, *[0] * length][:length] for encoding in encodings])
        mask = ok.astype(ok.not_equal(ids, 0), "int64")  # Token 0 is the padding.
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ok.zeros_like(ids)}
        return ok.to_numpy(unit_mean(self.model.run(feed)["last_hidden_state"], mask[:, None]))


def nearest(query: str, sentences: Sequence[str], device: str) -> list[tuple[float, str]]:
    """The most similar sentences, with their cosine similarities."""
    embed = Embedder(device)
    similarities = ok.matmul(embed(sentences), embed([query])[0])
    return sorted(zip(similarities.tolist(), sentences, strict=True), reverse=True)[:TOP]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="How do I bake bread?")
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="default: five samples")
    parser.add_argument("--device", default="cpu", help="see `opkiln info`; default: %(default)s")
    args = parser.parse_args()
    try:
        found = nearest(args.query, args.sentences, args.device)
    except (OSError, ValueError, ok.DeviceError) as error:
        parser.error(str(error))
    for similarity, sentence in found:
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
