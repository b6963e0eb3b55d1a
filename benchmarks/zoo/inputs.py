"""Real photos, text and sound, as the models take them. Libraries are imported on demand."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.zoo.engines import Array, Feed
from benchmarks.zoo.files import GPT2, GPT2_CACHE, MINILM, PIPER, VOICE, hub_file

# All are in scikit-image's wheel, so none is downloaded.
PHOTOS = ("chelsea", "coffee", "astronaut", "rocket", "immunohistochemistry", "retina")
LINES = (
    "The harbour was quiet when the first ferry left.",
    "Invoice 20417 comes to $1,386.50, due on 9 March.",
    "Bread needs only flour, water, salt and patience.",
    "Trains to the airport leave every twelve minutes.",
    "She measured the room twice, and ordered a rug.",
    "A cold front will bring rain to the coast tonight.",
    "Please return the library's books by Friday.",
)
PHONEMES = (
    "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks. "  # noqa: RUF001
    "ɡlˈuː ðə ʃˈiːt tə ðə dˈɑːɹk blˈuː bˈækɡɹaʊnd."  # noqa: RUF001
)


def planar(images: Sequence[Any]) -> Array:
    return np.ascontiguousarray(np.array(images, np.float32).transpose(0, 3, 1, 2))


def photos(count: int, height: int, width: int, first: int = 0) -> Array:
    from PIL import Image, ImageOps
    from skimage import data

    images = [Image.fromarray(getattr(data, name)()) for name in PHOTOS[first : first + count]]
    return planar([ImageOps.fit(image, (width, height)) for image in images])


def imagenet(batch: int) -> Feed:
    mean = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
    deviation = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
    return {"x": (photos(batch, 224, 224) / 255 - mean) / deviation}


def scene(white: float, height: int, width: int) -> Feed:
    return {"images": photos(1, height, width, PHOTOS.index("astronaut")) * (white / 255)}


def printed(batch: int, height: int, width: int) -> Feed:
    """Pages of black text on white, with a line to every 48 rows."""
    from PIL import Image, ImageDraw, ImageFont

    pages = [Image.new("RGB", (width, height), "white") for _ in range(batch)]
    for index, page in enumerate(pages):
        for row in range(height // 48):
            line = LINES[(index + row) % len(LINES)]
            ImageDraw.Draw(page).text((6, 48 * row + 4), line, "black", ImageFont.load_default(32))
    return {"x": planar(pages) / 127.5 - 1}


def crops(batch: int) -> Feed:
    """Lines of text and, last, a photo, whose probabilities are not all 0 or 1."""
    x = printed(batch, 48, 192)["x"]
    x[-1:] = photos(1, 48, 192) / 127.5 - 1
    return {"x": x}


def token_ids(repo: str, first_line: int, length: int) -> list[int]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(hub_file(repo, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    text = " ".join(LINES[(first_line + i) % len(LINES)] for i in range(length))
    return list(tokenizer.encode(text).ids)


def sentences(batch: int, length: int) -> Feed:
    """The first is of full length, and the others are padded."""
    ids = np.zeros((batch, length), np.int64)
    for index, row in enumerate(ids):
        used = length - index * length // (2 * batch)
        row[:used] = token_ids(MINILM, index, used)
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}


def gpt2_feed(new: int, past: Sequence[Array]) -> Feed:
    ids = np.array([token_ids(GPT2, 0, past[0].shape[2] + new)])
    feed = {"input_ids": ids[:, -new:].copy(), "attention_mask": np.ones_like(ids)}
    return feed | {f"past.{name}": x for name, x in zip(GPT2_CACHE, past, strict=True)}


def piper_phonemes(count: int) -> Feed:
    table = json.loads(hub_file(PIPER, f"{VOICE}.json").read_bytes())["phoneme_id_map"]
    ids = np.array([[table[c][0] for c in "_".join(f"^{PHONEMES[:count]}$")]])
    scales = np.array([0, 1, 0], np.float32)  # No noise in the sound or in the durations.
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
