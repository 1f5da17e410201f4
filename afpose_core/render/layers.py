"""Cut-out pictures, and laying them over an image."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Size, image_size


@dataclass(frozen=True, eq=False)
class Layer:
    """An image, its `float32` opacity from 0 to 1, and where its top left pixel goes."""

    image: Image
    alpha: Array
    left: int = 0
    top: int = 0

    def overlap(self, size: Size) -> tuple[tuple[slice, slice], tuple[slice, slice]] | None:
        """Return the part of the layer that lies on a canvas, and the part of the canvas."""
        width, height = image_size(self.alpha)
        left, top = max(self.left, 0), max(self.top, 0)
        right, bottom = min(self.left + width, size[0]), min(self.top + height, size[1])
        if right <= left or bottom <= top:
            return None
        own = np.s_[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return own, np.s_[top:bottom, left:right]

    def lay_over(self, canvas: Image) -> None:
        if overlap := self.overlap(image_size(canvas)):
            own, theirs = overlap
            alpha = self.alpha[own]
            canvas[theirs] = cv2.blendLinear(self.image[own], canvas[theirs], alpha, 1 - alpha)

    def coverage(self, size: Size) -> Array:
        """Return the opacity over a whole canvas."""
        alpha = np.zeros(size[::-1], np.float32)
        if overlap := self.overlap(size):
            alpha[overlap[1]] = self.alpha[overlap[0]]
        return alpha


def smooth_noise(rng: np.random.Generator, size: Size, cells: int, channels: int = 1) -> Array:
    """Return noise from about -1 to 1 that varies `cells` times across. One channel has no axis."""
    coarse = rng.uniform(-1, 1, (cells, cells, channels)).astype(np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
