"""The kinds of array that afpose passes around."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
"""A numeric array. The docstring that goes with it gives its shape."""

type Image = NDArray[Any]
"""RGB `uint8`, height × width × 3."""

type Mask = NDArray[np.bool_]
"""Height × width."""

type Size = tuple[int, int]
"""Width and height in pixels."""


def image_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def inverted(matrix: Array) -> Array:
    """Invert a small matrix. NumPy wakes BLAS's threads for it, which on a busy CPU takes 1 ms."""
    is_regular, inverse = cv2.invert(matrix)
    # OpenCV also takes a matrix of tiny numbers for singular.
    return inverse if is_regular else np.linalg.inv(matrix)
