"""Say what a photo shows. One compiled function takes its bytes to the five likeliest labels.

The first run downloads a real ResNet-18, 47 MB, from the Hugging Face hub. It needs
`pip install -r examples/requirements.txt`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from skimage import data

import opkiln as ok
import opkiln.onnx

MODEL = "timm/resnet18.a1_in1k"
LABELS_FROM = "microsoft/resnet-50"  # It has the same classes, and its configuration names them.
TOP = 5

# How the model expects its photos: the middle of one whose shorter side is RESIZED, normalised.
RESIZED, CROPPED = 235, 224
MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)


@ok.compile
def top_classes(photo: Any, model: Any) -> Any:
    """For an HWC photo of uint8, a row of the best probabilities and a row of their classes."""
    height, width = (n * RESIZED // min(photo.shape[:2]) for n in photo.shape[:2])
    resized = ok.resize(photo, (height, width), "cubic", antialias=True)
    top, left = (height - CROPPED) // 2, (width - CROPPED) // 2
    batch = resized[None, top : top + CROPPED, left : left + CROPPED]
    images = (batch.astype("float32") - MEAN) / STD
    logits = model(ok.transpose(images, (0, 3, 1, 2)))  # ONNX's images are NCHW.
    probabilities, classes = ok.top_k(ok.softmax(logits[0]), TOP)
    return ok.stack([probabilities, classes.astype("float32")])  # One array is one download.


def resnet18() -> Any:
    """The hub has only this model's weights. With an exported file, pass its path to `load`."""
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    nodes: list[Any] = []

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        output = f"{op}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        y = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", y, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", layer("images", "conv1", "bn1", stride=2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", stride))
        if stride > 1:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = node("Relu", node("Add", layer(y, f"{block}.conv2", f"{block}.bn2"), x))
    features = node("Flatten", node("GlobalAveragePool", x))
    logits = node("Gemm", features, "fc.weight", "fc.bias", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, None, None])],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def classify(photo: Image.Image, device: str) -> list[tuple[str, float]]:
    """The likeliest labels, with their probabilities."""
    pixels = ok.asarray(np.asarray(photo), device=device)
    model = opkiln.onnx.load(resnet18(), device=device)
    probabilities, classes = ok.to_numpy(top_classes(pixels, model))
    labels = json.loads(Path(hf_hub_download(LABELS_FROM, "config.json")).read_bytes())["id2label"]
    return [(labels[str(int(i))], float(p)) for i, p in zip(classes, probabilities, strict=True)]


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
