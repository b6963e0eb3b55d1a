"""Read the text in a photo with two PP-OCR models: one finds the lines, and one reads them.

Give it the ONNX files of a detector and a recogniser as RapidOCR publishes them, such as
PP-OCRv6_det_small.onnx and PP-OCRv6_rec_small.onnx. The lines must be roughly level. It needs
opkiln's onnx extra and `pip install -r examples/requirements.txt`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage import data, measure

import opkiln as ok
import opkiln.onnx

Photo = NDArray[np.uint8]  # Height, width, RGB.

LONG_SIDE = 960  # Of the photo that the detector sees.
LINE_HEIGHT = 48  # Of the lines that the recogniser sees.
CELL_THRESHOLD, LINE_THRESHOLD = 0.3, 0.5  # The least probabilities that count as text.
MARGIN = 1.6  # The detector marks a line's core. The rest reaches this * area / perimeter further.


def as_input(photo: Photo, height: int, width: int) -> Any:
    """Both models take NCHW batches, in BGR order and from -1 to 1."""
    resized = ok.resize(photo, (height, width), antialias=True)
    return resized[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1


def find_lines(detector: Any, photo: Photo) -> list[Photo]:
    """Return a crop of each line of text, from the top down."""
    size = np.array(photo.shape[:2])
    seen = 32 * np.ceil(size * LONG_SIDE / size.max() / 32).astype(int)
    probabilities = detector(as_input(photo, *seen))[0, 0]
    lines = []
    for region in measure.regionprops(measure.label(probabilities > CELL_THRESHOLD), probabilities):
        start, end = np.reshape(region.bbox, (2, 2))
        if region.intensity_mean >= LINE_THRESHOLD and min(end - start) > 3:
            margin = MARGIN * region.area / region.perimeter
            corners = np.array([start - margin, end + margin + 1]) * size / seen
            (top, left), (bottom, right) = corners.clip(0).astype(int)
            lines.append(photo[top : bottom + 1, left : right + 1])
    return lines


def read_line(recogniser: Any, alphabet: list[str], line: Photo) -> str:
    width = max(LINE_HEIGHT * line.shape[1] // line.shape[0], LINE_HEIGHT)
    classes = recogniser(as_input(line, LINE_HEIGHT, width))[0].argmax(-1)
    # There is a class for each narrow column, so a character may repeat over several.
    return "".join(alphabet[i] for i in classes[np.diff(classes, prepend=0) != 0]).strip()


def alphabet_of(path: Path) -> list[str]:
    """The recogniser's classes: a blank, the characters that its file lists, and a space."""
    for entry in onnx.load(path).metadata_props:
        if entry.key == "character":
            return ["", *entry.value.splitlines(), " "]
    raise ValueError(f"{path} lists no characters, so it is not one of RapidOCR's recognisers")


def read_text(detector: Path, recogniser: Path, photo: Photo, device: str) -> list[str]:
    find, read = (opkiln.onnx.load(path, device=device) for path in (detector, recogniser))
    alphabet = alphabet_of(recogniser)
    return [read_line(read, alphabet, line) for line in find_lines(find, photo)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("recogniser", type=Path)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's page")
    parser.add_argument("--device", default="cpu", help="see `opkiln info`; default: %(default)s")
    args = parser.parse_args()
    try:
        image = Image.open(args.photo) if args.photo else Image.fromarray(data.page())
        photo = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        lines = read_text(args.detector, args.recogniser, photo, args.device)
    except (OSError, ValueError, ok.DeviceError) as error:
        parser.error(str(error))
    for line in filter(None, lines):
        print(line)


if __name__ == "__main__":
    main()
