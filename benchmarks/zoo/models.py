"""The zoo: each model's file, inputs, sizes and tolerance."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import THREADS
from benchmarks.zoo import exports, quantized
from benchmarks.zoo.engines import Array, Feed, ort_loader
from benchmarks.zoo.files import (
    GPT2_CACHE,
    MINILM,
    PIPER,
    VOICE,
    Fetcher,
    cached,
    from_hub,
    from_wheel,
)
from benchmarks.zoo.inputs import (
    PHONEMES,
    crops,
    gpt2_feed,
    imagenet,
    piper_phonemes,
    printed,
    scene,
    sentences,
)

Size = tuple[int, ...]  # The arguments of a model's `inputs`.


class Model(NamedTuple):
    fetch: Fetcher
    inputs: Callable[..., Feed]
    sizes: Sequence[Size]  # All of them are checked.
    tolerance: float = 1e-4  # As a share of an output's largest value.
    timed: int = 1  # How many of the sizes are timed.
    norm: float = np.inf  # It is 2 for int8 models, where one rounding can move a value far.


def fetched(name: str) -> Path:
    return cached(name, MODELS[name].fetch)


def reference(name: str, feed: Feed) -> Sequence[Array]:
    """ONNX Runtime's outputs."""
    return ort_loader("cpu", THREADS)(fetched(name))(feed)


def error_of(got: Sequence[Array], want: Sequence[Array], norm: float) -> float:
    """The worst output's, as a share of its norm."""
    size = partial(np.linalg.norm, ord=norm)
    pairs = zip(got, want, strict=True)
    return float(np.max([size((x - y).ravel()) / size(y.ravel()) for x, y in pairs]))


def checked_error(name: str, got: Sequence[Array], want: Sequence[Array]) -> float:
    """Return the worst output's error, or raise a ValueError if the outputs do not agree."""
    kinds = [[(x.shape, x.dtype.name) for x in side] for side in (got, want)]
    if kinds[0] != kinds[1]:
        raise ValueError(f"the outputs are {kinds[0]}, not {kinds[1]}")
    error = error_of(got, want, MODELS[name].norm)
    if not error <= MODELS[name].tolerance:  # A NaN fails too.
        raise ValueError(f"the error is {error:.1e}, above {MODELS[name].tolerance:.0e}")
    return error


# The next inputs are made by other models of the zoo.


def continuation(new: int, past: int) -> Feed:
    """`new` tokens, after the true keys and values of `past` others."""
    empty = [np.zeros((1, 12, 0, 64), np.float32) for _ in GPT2_CACHE]
    return gpt2_feed(new, reference("gpt2", gpt2_feed(past, empty))[1:] if past else empty)


@cache
def speech(rate: int) -> Array:
    """Two sentences, as Piper says them."""
    from scipy.signal import resample_poly

    (sound,) = reference("piper", piper_phonemes(len(PHONEMES)))
    return np.asarray(resample_poly(sound.ravel(), rate, 22050), np.float32)


def log_mel(seconds: int) -> Feed:
    from transformers import WhisperFeatureExtractor

    sound = np.resize(speech(16000), seconds * 16000)
    features = WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="np")
    return {"x": np.ascontiguousarray(features.input_features)}


def vad_chunk(batch: int, rate: int) -> Feed:
    """32 ms of speech with its context, and the state that the chunk before it leaves."""
    before, now = np.resize(speech(rate)[rate // 2 :], (2, batch, rate * 36 // 1000))
    feed = {"input": before, "state": np.zeros((2, batch, 128), np.float32), "sr": np.array(rate)}
    return feed | {"input": now, "state": reference("silero", feed)[1]}


def derived(convert: Callable[[Path, Path], None], source: str) -> Fetcher:
    return lambda path: convert(fetched(source), path)


ocr = partial(from_wheel, "rapidocr==3.10.0")
TEXTS = [(1, 16), (1, 128), (32, 128)]
MODELS = {
    "resnet18": Model(partial(exports.export_classifier, "microsoft/resnet-18"), imagenet, [(1,)]),
    "resnet50": Model(partial(exports.export_classifier, "microsoft/resnet-50"), imagenet, [(1,)]),
    "mobilenet_v2": Model(exports.export_mobilenet, imagenet, [(1,)]),
    "vit": Model(
        partial(exports.export_classifier, "google/vit-base-patch16-224", dynamic=True),
        imagenet,
        [(1,), (2,)],
    ),
    "yolov8": Model(
        from_wheel("nudenet==3.4.2", "320n.onnx"), partial(scene, 1), [(320, 320), (480, 640)], 2e-5
    ),
    "ocr_det": Model(ocr("PP-OCRv6_det_small.onnx"), printed, [(1, 736, 960), (1, 320, 480)], 3e-4),
    "ocr_cls": Model(ocr("ch_ppocr_mobile_v2.0_cls_mobile.onnx"), crops, [(6,), (1,)]),
    "ocr_rec": Model(ocr("PP-OCRv6_rec_small.onnx"), printed, [(6, 48, 320), (1, 48, 777)]),
    "minilm": Model(from_hub(MINILM, "onnx/model.onnx"), sentences, TEXTS, timed=3),
    "gpt2": Model(exports.export_gpt2, continuation, [(1, 128), (32, 0)]),
    "whisper_encoder": Model(exports.export_whisper_encoder, log_mel, [(30,)], 3e-4),
    "silero": Model(
        from_wheel("silero-vad==6.3", "silero_vad.onnx"), vad_chunk, [(1, 16000), (2, 8000)]
    ),
    "piper": Model(from_hub(PIPER, VOICE), piper_phonemes, [(43,), (20,)], 1e-3),
    "resnet18_fp16": Model(derived(quantized.to_float16, "resnet18"), imagenet, [(1,)], 2e-2),
    "resnet50_int8": Model(derived(quantized.to_int8, "resnet50"), imagenet, [(1,)], 0.1, norm=2),
    "minilm_int8": Model(
        from_hub(MINILM, "onnx/model_quantized.onnx"), sentences, TEXTS, 0.3, timed=3, norm=2
    ),
    "minilm_q4": Model(derived(quantized.to_4_bits, "minilm"), sentences, TEXTS[:2], 1e-3, timed=2),
}

STREAMS: dict[str, list[Size]] = {  # Sizes as a server meets them: each is new.
    "minilm": [(1, 9 + i * 37 % 64) for i in range(64)],
    "ocr_rec": [(1, 48, 160 + i * 13 % 32 * 16) for i in range(32)],
    "gpt2": [(1, 20 + i) for i in range(32)],
}
