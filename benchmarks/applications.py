"""Time three unchanged applications on ONNX Runtime, and on opkiln by `opkiln.ort.install()`.

Each runs in a process of its own. A time is that of the whole job, as the best of a few; the start
runs from the application's import to its first result.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo.files import MINILM, PIPER, VOICE, hub_file
from benchmarks.zoo.inputs import LINES, printed

Job = Callable[[], Any]
ENGINES = "opkiln", "onnxruntime"
FILES = {
    "rapidocr": [],
    "fastembed": [
        (MINILM, name)
        for name in (
            "config.json",
            "onnx/model.onnx",
            "special_tokens_map.json",
            "tokenizer.json",
            "tokenizer_config.json",
        )
    ],
    "piper": [(PIPER, VOICE), (PIPER, f"{VOICE}.json")],
}


def rapidocr(files: list[Path]) -> Job:
    """The lines of a page."""
    from rapidocr import RapidOCR

    page = np.rint((printed(1, 336, 960)["x"][0] + 1) * 127.5).astype(np.uint8).transpose(1, 2, 0)
    engine: Any = RapidOCR(params={"Global.log_level": "error"})

    def job() -> Any:
        result = engine(page)
        return result.txts, result.boxes, result.scores

    return job


def fastembed(files: list[Path]) -> Job:
    """A query at a time, and then a batch of paragraphs."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM, specific_model_path=str(files[0].parent))
    batches = [*([line] for line in LINES), [" ".join(LINES[i:]) for i in range(len(LINES))]]
    return lambda: np.concatenate([list(model.embed(batch)) for batch in batches])


def piper(files: list[Path]) -> Job:
    """Two sentences, without noise."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(files[0], files[1])
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = " ".join(LINES[::2][:2])
    return lambda: np.concatenate([c.audio_float_array for c in voice.synthesize(text, quiet)])


APPLICATIONS = {"rapidocr": rapidocr, "fastembed": fastembed, "piper": piper}


def work(name: str, engine: str, repeats: int, files: list[Path]) -> tuple[Any, list[float]]:
    began = time.perf_counter()
    if engine == "opkiln":
        import opkiln.ort

        opkiln.ort.install()
    job = APPLICATIONS[name](files)
    result, ticks = job(), [began, time.perf_counter()]
    for _ in range(repeats):
        job()
        ticks.append(time.perf_counter())
    assert sys.modules["onnxruntime"].__name__.startswith(engine)
    return result, np.diff(ticks).tolist()


def run(name: str, engine: str, repeats: int = 0) -> tuple[Any, list[float]]:
    """Return the job's result, and the seconds of the start and of each repeat."""
    files = [hub_file(*place) for place in FILES[name]]
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
    with tempfile.NamedTemporaryFile() as answer:
        command = [sys.executable, "-m", "benchmarks.applications", "--work", answer.name]
        request = pickle.dumps((name, engine, repeats, files))
        subprocess.run(
            command, input=request, env=environment, cwd=Path(__file__).parents[1], check=True
        )
        result: tuple[Any, list[float]] = pickle.load(answer)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    if answer := parser.parse_args().work:
        answer.write_bytes(pickle.dumps(work(*pickle.load(sys.stdin.buffer))))
        return
    print(f"{'ms':10}{'job: opkiln':>12}{'ORT':>7}{'ratio':>8}{'start: opkiln':>15}{'ORT':>7}")
    for name in APPLICATIONS:
        times = 1e3 * np.array([[run(name, e, 4)[1] for e in ENGINES] for _ in range(3)])
        (ours, theirs), starts = times[..., 1:].min((0, 2)), times[..., 0].min(0)
        jobs = f"{ours:12.0f}{theirs:7.0f}{theirs / ours:7.2f}x"
        print(f"{name:10}{jobs}{starts[0]:15.0f}{starts[1]:7.0f}")


if __name__ == "__main__":
    main()
