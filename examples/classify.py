"""Say what a photo shows, with a real ResNet-18 written in opkiln's ops and recorded as a Program.

The first run downloads 47 MB from the Hugging Face hub. It needs
`pip install -r examples/requirements.txt`.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from skimage import data

import opkiln as ok

MODEL = "timm/resnet18.a1_in1k"
LABELS_FROM = "microsoft/resnet-50"  # It has the same classes, and its configuration names them.
BATCH_NORM_EPSILON = 1e-5
TOP = 5

Tensors = dict[str, NDArray[Any]]


def load_config(model: str) -> Any:
    return json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())


def conv_and_norm(tensors: Tensors, conv: str, norm: str, x: Any, **options: Any) -> Any:
    """A batch norm scales and shifts each channel, so it folds into the weights and a bias."""
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + BATCH_NORM_EPSILON)
    bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
    weights = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale  # PyTorch's are OIHW.
    place = partial(ok.asarray, device=x.device)
    return ok.conv2d(x, place(weights), place(bias), padding=len(weights) // 2, **options)


def resnet18(tensors: Tensors, images: Any) -> Any:
    """The probability of each class, for NHWC images."""
    layer = partial(conv_and_norm, tensors)
    x = layer("conv1", "bn1", images, stride=2, activation="relu")
    x = ok.max_pool2d(x, 3, stride=2, padding=1)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in tensors else 1
        y = layer(f"{block}.conv1", f"{block}.bn1", x, stride=stride, activation="relu")
        if stride > 1:
            x = layer(f"{block}.downsample.0", f"{block}.downsample.1", x, stride=stride)
        x = ok.relu(ok.add(layer(f"{block}.conv2", f"{block}.bn2", y), x))
    features = ok.reshape(ok.avg_pool2d(x, x.shape[1:3]), (x.shape[0], -1))
    place = partial(ok.asarray, device=x.device)
    return ok.softmax(ok.linear(features, place(tensors["fc.weight"].T), place(tensors["fc.bias"])))


def prepare(photo: Image.Image, recipe: dict[str, Any]) -> NDArray[np.float32]:
    """Resize, crop and normalise `photo` as the model's `recipe` says, into a batch of one."""
    side = recipe["input_size"][-1]
    margin = round(side * (1 / recipe["crop_pct"] - 1) / 2)
    square = ImageOps.fit(photo, (side + 2 * margin,) * 2, Image.Resampling.BICUBIC)
    pixels = np.asarray(ImageOps.crop(square, margin))[None] / 255
    return np.asarray((pixels - recipe["mean"]) / recipe["std"], np.float32)


def classify(photo: Image.Image, device: str) -> list[tuple[str, float]]:
    """The likeliest labels, with their probabilities."""
    images = ok.asarray(prepare(photo, load_config(MODEL)["pretrained_cfg"]), device=device)
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    # This runs `resnet18` once. Each call of the program replays its kernels, with no Python.
    program = ok.Program(partial(resnet18, tensors), images)
    (probabilities,) = ok.to_numpy(program(images))
    labels = load_config(LABELS_FROM)["id2label"]
    return [(labels[str(i)], float(probabilities[i])) for i in np.argsort(-probabilities)[:TOP]]


def load_photo(path: Path | None) -> Image.Image:
    if path is None:
        return Image.fromarray(data.chelsea())
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's cat")
    parser.add_argument("--device", default="cpu", help="see `opkiln info`; default: %(default)s")
    args = parser.parse_args()
    try:
        guesses = classify(load_photo(args.photo), args.device)
    except (OSError, ValueError, ok.DeviceError) as error:
        parser.error(str(error))
    for label, probability in guesses:
        print(f"{probability:6.1%}  {label}")


if __name__ == "__main__":
    main()
