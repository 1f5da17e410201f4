"""Changing the scene around an object whose own pixels stay as they are."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.render.layers import Layer

# Labels are a little off, so the object keeps a rim of this share of its size.
RIM = 0.03


def object_layer(image: Image, mask: Mask) -> Layer:
    rim = max(1.0, RIM * np.sqrt(mask.sum()))
    outside = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    return Layer(image, (rim + 1 - outside).clip(0, 1).astype(np.float32))


def over_background(image: Image, mask: Mask, background: Image) -> Image:
    canvas = background.copy()
    object_layer(image, mask).lay_over(canvas)
    return canvas


def erased(image: Image, mask: Mask) -> Image:
    """Fill the object in from its surroundings."""
    width = 2 * round(max(2.0, 2 * RIM * np.sqrt(mask.sum()))) + 1
    hole = cv2.dilate(mask.view(np.uint8), np.ones((width, width), np.uint8))
    return cv2.inpaint(image, hole, 3, cv2.INPAINT_TELEA)


def with_moved_scene(image: Image, mask: Mask, empty: Image, homography: Array) -> Image:
    """Lay the object where it was, over the `empty` scene after a warp."""
    moved = cv2.warpPerspective(empty, homography, image_size(empty), borderMode=cv2.BORDER_REFLECT)
    return over_background(image, mask, moved)
