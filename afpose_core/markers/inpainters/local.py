"""The inpainter that needs no network: new clutter in each marker's plane and light."""

import hashlib
from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.geometry.board import mean_side
from afpose_core.markers.detection.quads import polygon_mask
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.render.clutter import flat_clutter

TEXTURE_SIDES = (48, 192)
PIXELS_PER_SHAPE = 900
# The rest is the scene's own colour.
CLUTTER_SHARE = 0.6
SHARP_SHARE = 0.25
# A weave gives the fill fine detail that forms no shapes: its depth, and its period in texels.
WEAVE_DEPTH, WEAVE_PERIOD = 80, 2


class LocalInpainter:
    name = "local"
    workers = 2
    attempts = 6
    exact = True
    max_requests: float | None = None

    def paint(self, image: Image, sheets: Sequence[Sheet], mask: Mask, rejected: int) -> Image:
        """Return the image with clutter over each sheet. The same frame gets the same clutter."""
        rng = np.random.default_rng([rejected, *np.frombuffer(_digest(image), np.uint32)])
        clutter, size = np.zeros_like(image), image_size(image)
        for sheet in sheets:
            squares = sheet.with_margins()
            inside = polygon_mask(sheet.in_image(squares), size).view(np.uint8)
            left, top, width, height = cv2.boundingRect(inside)
            if not width:
                continue
            low, extent = squares.min(axis=(0, 1)), float(np.ptp(squares, axis=(0, 1)).max())
            side = int(np.clip(32 * extent / mean_side(sheet.squares), *TEXTURE_SIDES))
            texture = _muted(flat_clutter(rng, side, shapes=side**2 // PIXELS_PER_SHAPE + 20), rng)
            plane_from_texture = np.array([[extent, 0, low[0] * side], [0, extent, low[1] * side]])
            homography = sheet.image_from_plane @ np.vstack([plane_from_texture / side, [0, 0, 1]])
            homography = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography
            flat = cv2.warpPerspective(
                texture, homography, (width, height), borderMode=cv2.BORDER_REFLECT
            )
            window = np.s_[top : top + height, left : left + width]
            np.copyto(clutter[window], flat, where=inside[window][..., None] > 0)
        lit = cv2.multiply(clutter, _paper_colour(image, mask), scale=CLUTTER_SHARE / 255)
        scene = np.multiply(cv2.mean(image, (~mask).view(np.uint8)), 1 - CLUTTER_SHARE)
        return np.asarray(cv2.add(lit, scene))

    def needs_request(self, image: Image) -> bool:
        return False

    def summary(self) -> dict[str, object]:
        return {}


def _muted(texture: Image, rng: np.random.Generator) -> Image:
    """Keep the shapes' colours, and soften their light and dark, which can read as a marker."""
    planes = cv2.cvtColor(texture, cv2.COLOR_RGB2YCrCb)
    light = planes[..., 0].copy()
    soft = cv2.GaussianBlur(light, (0, 0), 9)
    soft = cv2.addWeighted(light, SHARP_SHARE, soft, 1 - SHARP_SHARE, 0)
    weave = rng.integers(0, WEAVE_DEPTH, np.array(light.shape) // WEAVE_PERIOD, np.uint8)
    planes[..., 0] = cv2.addWeighted(soft, 1, cv2.resize(weave, light.shape), 1, -WEAVE_DEPTH / 2)
    return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)


def _digest(image: Image) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()


def _paper_colour(image: Image, mask: Mask) -> Array:
    """Spread the colour of the white paper over the image, as the light that falls there."""
    size = image_size(image)
    coarse = max(1, size[0] // 16), max(1, size[1] // 16)
    paper = cv2.dilate(cv2.copyTo(image, mask.view(np.uint8)), np.ones((9, 9), np.uint8))
    colours = cv2.resize(paper, coarse, interpolation=cv2.INTER_NEAREST).astype(np.float32)
    # Weighting by a power of the brightness lets the paper outvote the ink.
    weights = (colours.mean(axis=2) / 255) ** 4 + 1e-12
    total = cv2.GaussianBlur(colours * weights[..., None], (0, 0), 2.5)
    light = total / cv2.GaussianBlur(weights, (0, 0), 2.5)[..., None]
    return np.asarray(cv2.resize(light.clip(0, 255).astype(np.uint8), size))
