"""From an image to a network's input."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Size, image_size

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
STANDARDISED_LEVELS = (
    np.linspace(0, 1, 256, dtype=np.float32)[:, None, None] - IMAGENET_MEAN
) / IMAGENET_STD


def resize_factor(size: Size, input_size: Size) -> float:
    return min(input_size[0] / size[0], input_size[1] / size[1])


def fitted_size(size: Size, input_size: Size) -> Size:
    """Return the part of the input that an image fills. The rest is padding."""
    factor = resize_factor(size, input_size)
    return int(size[0] * factor + 1e-6), int(size[1] * factor + 1e-6)


def shrink(image: Array, size: Size) -> Array:
    """Resize bilinearly, as the authors do, or by area where that would skip pixels."""
    skips = image.shape[1] > 2 * size[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if skips else cv2.INTER_LINEAR)


def standardise(image: Image) -> Array:
    return cv2.LUT(image, STANDARDISED_LEVELS)


def network_input(image: Image, input_size: Size) -> Array:
    """Resize an image to fit, standardise it, and pad it with zeros at the bottom or right."""
    width, height = fitted_size(image_size(image), input_size)
    fitted = standardise(shrink(image, (width, height)))
    if (width, height) == input_size:
        return fitted
    padded = np.zeros((input_size[1], input_size[0], 3), np.float32)
    padded[:height, :width] = fitted
    return padded
