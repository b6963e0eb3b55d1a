"""Real photos, as an ImageNet classifier takes them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage import data

SIDE = 224
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
# All are in scikit-image's wheel, so none is downloaded.
NAMES = ("chelsea", "coffee", "astronaut", "rocket", "immunohistochemistry", "retina")


def photos() -> NDArray[np.float32]:
    """A normalised NCHW batch, with the cat first."""
    images = [Image.fromarray(getattr(data, name)()) for name in NAMES]
    pixels = np.array([ImageOps.fit(image, (SIDE, SIDE)) for image in images], np.float32)
    return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2))
