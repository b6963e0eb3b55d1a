"""Shrink a photo: blur it with a Gaussian, so that fine detail does not alias, and subsample it.

Both happen in two strided depthwise convolutions, one per axis, which compute only the pixels that
are kept. It needs `pip install -r examples/requirements.txt`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage import data

import opkiln as ok


def gaussian(sigma: float) -> NDArray[np.float32]:
    """Taps out to three standard deviations. They need not sum to one."""
    radius = int(np.ceil(3 * sigma))
    offsets = np.arange(-radius, radius + 1)
    return np.asarray(np.exp(-0.5 * (offsets / sigma) ** 2), np.float32)


def blur(images: NDArray[Any], taps: NDArray[np.float32], stride: int) -> NDArray[Any]:
    """Filter NHWC images down the columns and then along the rows."""
    weights = ok.tile(taps[:, None], (1, images.shape[-1]))
    short = ok.depthwise_conv2d(images, weights[:, None], stride=(stride, 1), padding="same")
    small = ok.depthwise_conv2d(short, weights[None], stride=(1, stride), padding="same")
    return ok.to_numpy(small)


def shrink(photo: NDArray[np.uint8], factor: int) -> NDArray[np.uint8]:
    taps = gaussian(factor / 2)
    sums = blur(photo[None].astype(np.float32), taps, factor)
    # Dividing by the weight of the taps that fell on the photo keeps its borders from darkening.
    coverage = blur(ok.fill((1, *photo.shape[:2], 1), 1, np.float32), taps, factor)
    means = ok.multiply(sums, 1 / coverage)
    return np.asarray(ok.clip(means[0], 0, 255).round(), np.uint8)


def load(path: Path | None) -> NDArray[np.uint8]:
    if path is None:
        return np.asarray(data.chelsea())
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's cat")
    parser.add_argument("--factor", type=int, default=2, help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, default=Path("downsampled.png"), help="default: %(default)s"
    )
    args = parser.parse_args()
    if args.factor < 1:
        parser.error(f"--factor is {args.factor}; it must be positive")

    try:
        photo = load(args.photo)
        small = shrink(photo, args.factor)
        Image.fromarray(small).save(args.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{photo.shape} -> {small.shape}, saved as {args.output}")


if __name__ == "__main__":
    main()
