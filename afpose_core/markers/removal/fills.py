"""Where a dataset's frames were painted over, so that training can paint there afresh.

A fill that stays the same whenever its frame is drawn is a label: a network learns which frame it
is looking at from the fill, and recalls that frame's pose.
"""

from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from afpose_core.arrays import Image, Mask, image_size
from afpose_core.errors import DatasetError
from afpose_core.files.images import read_mask, write_image
from afpose_core.render.clutter import flat_clutter

FOLDER = "inpainted"
STOCK, TEXTURE_SIDE = 48, 256
CACHED_MASKS = 512
KEPT_SHARE = 0.15


def fill_path(image_path: Path) -> Path:
    return image_path.parents[1] / FOLDER / f"{image_path.stem}.png"


def write_fill(image_path: Path, painted: Mask) -> None:
    fill_path(image_path).parent.mkdir(exist_ok=True)
    write_image(fill_path(image_path), painted * np.uint8(255))


class Refiller:
    """Gives a frame's painted pixels new clutter. A frame that has none is left as it is."""

    def __init__(self) -> None:
        self._read = lru_cache(CACHED_MASKS)(read_mask)

    def __call__(self, image: Image, image_path: Path, rng: np.random.Generator) -> Image:
        if not (path := fill_path(image_path)).is_file() or rng.random() < KEPT_SHARE:
            return image
        mask, size = self._read(path), image_size(image)
        if image_size(mask) != size:
            raise DatasetError(f"{path} is not of the size of {image_path}")
        zoom = np.exp(rng.uniform(-0.5, 1.2)) * size[0] / 640
        warp = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)
        warp[:, 2] = rng.uniform(0, 2 * TEXTURE_SIDE * zoom, 2)
        texture = self._recoloured(self._textures[rng.integers(STOCK)], rng)
        fill = cv2.warpAffine(texture, warp, size, borderMode=cv2.BORDER_REFLECT)
        return cv2.copyTo(fill, mask.view(np.uint8), image.copy())

    @cached_property
    def _textures(self) -> list[Image]:
        rng = np.random.default_rng(0)
        counts = rng.integers(60, 700, STOCK).tolist()
        return [flat_clutter(rng, TEXTURE_SIDE, shapes=count) for count in counts]

    @staticmethod
    def _recoloured(texture: Image, rng: np.random.Generator) -> Image:
        """Vary it from pale cloth to stark print."""
        saturation, contrast = rng.random() ** 2, np.exp(rng.uniform(-1, 1.6))
        mix = (saturation * rng.permutation(np.eye(3)) + (1 - saturation) / 3) * contrast
        brightness = rng.uniform(40, 190) - mix @ cv2.mean(texture)[:3]
        return cv2.transform(texture, np.column_stack([mix, brightness]))
