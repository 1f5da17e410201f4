"""A stock of backgrounds and distractors, and random draws from it."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Size, image_size
from afpose_core.errors import SettingsError
from afpose_core.files.images import IMAGE_SUFFIXES
from afpose_core.render.clutter import SPRITE_PIXELS, flat_clutter, random_sprite
from afpose_core.render.layers import Layer
from afpose_core.render.shading import random_colours

MAX_PHOTOGRAPHS = 1000
PHOTOGRAPH_SIDE = 640
PROCEDURAL_SIDE = 384


def photograph_paths(folder: Path) -> list[Path]:
    """List a folder's pictures, thinned evenly to `MAX_PHOTOGRAPHS`."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    )
    if not paths:
        raise SettingsError(f"{folder} holds no PNG or JPEG photographs")
    return paths[:: -(-len(paths) // MAX_PHOTOGRAPHS)]


def shrunk_photograph(image: Image) -> Image:
    factor = min(1.0, PHOTOGRAPH_SIDE / max(image.shape))
    size = [max(1, round(side * factor)) for side in image_size(image)]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


class Scenery:
    """Procedural pictures, which give way to `photographs` two times in three if there are any."""

    def __init__(self, seed: int, photographs: Sequence[Image] = (), *, stock: int = 200) -> None:
        rng = np.random.default_rng([seed, stock])
        self._photographs = photographs
        self._sprites = [random_sprite(rng) for _ in range(stock)]
        self._procedural = [self._new_background(rng) for _ in range(stock // 2)]

    def background(self, rng: np.random.Generator, size: Size) -> Image:
        """Return a random part of a picture, turned, zoomed and perhaps recoloured."""
        real = bool(self._photographs) and rng.random() < 2 / 3
        pictures = self._photographs if real else self._procedural
        picture = pictures[rng.integers(len(pictures))]
        source = rng.uniform(0.1, 0.9, 2) * image_size(picture)
        warp = _similarity(source, np.divide(size, 2), np.exp(rng.uniform(-0.35, 0.7)), rng)
        image = cv2.warpAffine(picture, warp, size, borderMode=cv2.BORDER_REFLECT)
        if rng.random() < (0.3 if real else 1.0):
            image = cv2.transform(image, np.eye(3)[rng.permutation(3)] * rng.uniform(0.6, 1.2))
        return image

    def distractor(
        self, rng: np.random.Generator, centre: Array, span: float, colour: Array | None = None
    ) -> Layer:
        """Return a thing about `span` pixels across: a shaded solid, or a scrap of a background."""
        side = max(4, int(span * 1.2))
        sprite = self._sprites[rng.integers(len(self._sprites))]
        warp = _similarity(
            np.full(2, SPRITE_PIXELS / 2), np.full(2, side / 2), span / SPRITE_PIXELS, rng
        )
        alpha = cv2.warpAffine(sprite.alpha, warp, (side, side))
        if colour is None and rng.random() < 0.4:
            image = self.background(rng, (side, side))
        else:
            tint = random_colours(rng, 1)[0] if colour is None else colour
            image = cv2.warpAffine(sprite.image, warp, (side, side))
            image = cv2.transform(image, np.diag(tint / 200 * np.exp(rng.normal(0, 0.08, 3))))
        return Layer(image, alpha, int(centre[0] - side / 2), int(centre[1] - side / 2))

    def _new_background(self, rng: np.random.Generator) -> Image:
        image = flat_clutter(rng, PROCEDURAL_SIDE, shapes=int(2 ** rng.uniform(5, 9.3)))
        for _ in range(rng.integers(14)):
            centre, span = rng.uniform(0, PROCEDURAL_SIDE, 2), rng.uniform(30, 140)
            self.distractor(rng, centre, span, random_colours(rng, 1)[0]).lay_over(image)
        return image


def cast_shadow(canvas: Image, layer: Layer, rng: np.random.Generator) -> None:
    """Darken the canvas beside where a layer will go."""
    side = max(layer.alpha.shape)
    soft = cv2.blur(layer.alpha, (max(2, int(side * rng.uniform(0.03, 0.15))),) * 2)
    left, top = rng.normal((layer.left, layer.top), 0.04 * side).astype(int).tolist()
    darkness = soft * np.float32(rng.uniform(0.1, 0.7))
    Layer(np.zeros_like(layer.image), darkness, left, top).lay_over(canvas)


def _similarity(source: Array, target: Array, scale: float, rng: np.random.Generator) -> Array:
    """Return an affine map that takes one point to another, turned at random about it."""
    warp: Array = cv2.getRotationMatrix2D(source.tolist(), rng.uniform(0, 360), float(scale))
    warp[:, 2] += target - source
    return warp
