"""A stock of backgrounds and distractors, and random draws from it."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from afpose_core.arrays import Array, Image, Size, image_size
from afpose_core.errors import SettingsError
from afpose_core.files.images import IMAGE_SUFFIXES
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.render.clutter import SPRITE_PIXELS, flat_clutter, random_sprite
from afpose_core.render.layers import Layer, smooth_noise
from afpose_core.render.shading import random_colours

MAX_PHOTOGRAPHS = 1000
PHOTOGRAPH_SIDE = 640
COLLAGE_SIDE = 384
# Photographs make up to this share of the backgrounds, and less if there are few to show.
MAX_PHOTOGRAPH_SHARE, ENOUGH_PHOTOGRAPHS = 0.65, 40
STOCK = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png"),
    *("gravel.png", "ihc.png", "motorcycle_left.png", "page.png"),
)
HELD_OUT = ("coins.png", "rocket.jpg", "text.png")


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


def stock_photographs(*, held_out: bool = False) -> list[Image]:
    """Return the free photographs that come with scikit-image: those for training, or the rest."""
    folder = Path(str(files("skimage.data")))
    names = HELD_OUT if held_out else STOCK
    return [np.array(PIL.Image.open(folder / name).convert("RGB")) for name in names]


class Scenery:
    """Draws on `photographs`, and on collages of shapes, solids and scraps of them."""

    def __init__(self, seed: int, photographs: Sequence[Image] = (), *, stock: int = 200) -> None:
        rng = np.random.default_rng([seed, stock])
        self._photographs = photographs
        self._sprites = [random_sprite(rng) for _ in range(stock)]
        self._collages: list[Image] = []
        for _ in range(stock // 2):
            self._collages.append(self._new_collage(rng))

    def background(
        self, rng: np.random.Generator, size: Size, zoom: float = 1.0, *, fresh: bool = False
    ) -> Image:
        """Return a random part of a picture, rotated, slanted, zoomed and perhaps recoloured.

        `fresh` prefers photographs, since collages that are cut from other collages end as noise.
        """
        share = MAX_PHOTOGRAPH_SHARE * min(1, (len(self._photographs) / ENOUGH_PHOTOGRAPHS) ** 0.5)
        real = bool(self._photographs) and (fresh or rng.random() < share)
        pictures = self._photographs if real else self._collages
        picture = pictures[int(rng.integers(len(pictures)))]
        source = rng.uniform(0.1, 0.9, 2) * image_size(picture)
        warp = _stretch(source, np.divide(size, 2), zoom * np.exp(rng.uniform(-0.6, 0.7)), rng)
        image = cv2.warpAffine(picture, warp, size, borderMode=cv2.BORDER_REFLECT)
        hues = np.eye(3)[rng.permutation(3) if rng.random() < (0.3 if real else 0.6) else slice(3)]
        saturation, contrast = min(1.1, rng.uniform(0.2, 1.6)), np.exp(rng.uniform(-0.25, 0.55))
        mix = (saturation * hues + (1 - saturation) / 3) * contrast
        brightness = np.full(3, 110 * (1 - contrast) + rng.uniform(-25, 35))
        return cv2.transform(image, np.column_stack([mix, brightness]))

    def distractor(
        self, rng: np.random.Generator, centre: Array, span: float, colour: Array | None = None
    ) -> Layer:
        """Return a thing about `span` pixels across: a shaded solid, or a scrap of a background."""
        side = max(4, int(span * 1.3))
        sprite = self._sprites[rng.integers(len(self._sprites))]
        warp = _stretch(
            np.full(2, SPRITE_PIXELS / 2), np.full(2, side / 2), span / SPRITE_PIXELS, rng
        )
        alpha = cv2.warpAffine(sprite.alpha, warp, (side, side))
        image = cv2.warpAffine(sprite.image, warp, (side, side))
        if colour is None and (self._collages or self._photographs) and rng.random() < 0.4:
            scrap = self.background(rng, (side, side), fresh=True)
            image = scrap if rng.random() < 0.5 else cv2.multiply(scrap, image, scale=1 / 180)
        else:
            tint = random_colours(rng, 1)[0] if colour is None else colour
            image = cv2.transform(image, np.diag(tint / 200 * np.exp(rng.normal(0, 0.08, 3))))
        return Layer(image, alpha, int(centre[0] - side / 2), int(centre[1] - side / 2))

    def _new_collage(self, rng: np.random.Generator) -> Image:
        image = flat_clutter(rng, COLLAGE_SIDE, shapes=int(2 ** rng.uniform(5, 9.3)))
        for span in np.sort(2 ** rng.uniform(4.3, 7.7, rng.integers(60)))[::-1]:
            thing = self.distractor(rng, rng.uniform(0, COLLAGE_SIDE, 2), span)
            cast_shadow(image, thing, rng)
            thing.lay_over(image)
        light = 1 + rng.uniform(0.1, 0.6) * smooth_noise(
            rng, image_size(image), int(rng.integers(3, 12))
        )
        lit: Image = (image * light[..., None]).clip(0, 255).astype(np.uint8)
        return cv2.GaussianBlur(lit, (3, 3), 0.6)


def cast_shadow(canvas: Image, layer: Layer, rng: np.random.Generator) -> None:
    """Darken the canvas beside where a layer will go."""
    side = max(layer.alpha.shape)
    soft = cv2.blur(layer.alpha, (max(2, int(side * rng.uniform(0.03, 0.15))),) * 2)
    left, top = rng.normal((layer.left, layer.top), 0.04 * side).astype(int).tolist()
    darkness = soft * np.float32(rng.uniform(0.1, 0.7))
    Layer(np.zeros_like(layer.image), darkness, left, top).lay_over(canvas)


def _stretch(source: Array, target: Array, scale: float, rng: np.random.Generator) -> Array:
    """Return an affine map that takes one point to another, rotated and slanted at random."""
    first, second = (rotation_about_z(angle)[:2, :2] for angle in rng.uniform(0, 2 * np.pi, 2))
    linear = first * scale * np.exp(rng.uniform(0, 0.3) * np.array([1, -1])) @ second
    return np.column_stack([linear, target - linear @ source])
