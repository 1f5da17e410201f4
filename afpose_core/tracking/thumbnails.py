"""Small copies of frames, and what two of them show about the camera's motion."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.geometry import Camera

WIDTH = 160
# A gradient of this many levels in a pixel is texture, and this share of the pixels is enough.
MIN_GRADIENT, MIN_TEXTURED_SHARE = 2.0, 0.02
# The background has stayed in place if its gradients point the same way by this much on average.
SAME_BACKGROUND = 0.45


def thumbnail(image: Image) -> Image:
    """Pixels are picked, not averaged, since every frame pays for this."""
    width, height = image_size(image)
    size = WIDTH, max(1, round(height * WIDTH / width))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST))


def shows_camera_motion(
    before: Image, after: Image, camera: Camera, centres: Array, diameter: float
) -> bool:
    """Tell whether the background has moved, away from an object's two `centres` (2, 3).

    A blank background shows nothing. A shake far less than the object's move is blurred out.
    """
    if before.shape != after.shape:
        return True
    small = camera.resized(image_size(after))
    pixels: Array = np.nan_to_num(small.project(centres))
    blur = float(np.clip(np.linalg.norm(pixels[0] - pixels[1]) / 12, 1, 3))
    background = np.ones(after.shape[:2], np.uint8)
    for pixel, centre in zip(pixels.clip(-1e4, 1e4), centres, strict=True):
        radius = 0.6 * diameter * small.fx / float(np.linalg.norm(centre)) + 3 * blur
        cv2.circle(background, pixel.astype(int).tolist(), int(min(radius, 1e4)), (0,), -1)
    first, second = (_gradients(one, blur)[background > 0] for one in (before, after))
    sizes = np.linalg.norm([first, second], axis=2)
    textured = sizes.min(axis=0) > MIN_GRADIENT
    if textured.sum() < MIN_TEXTURED_SHARE * background.size:
        # Texture that has only come or gone is as likely to be other objects as camera motion.
        return False
    cosines = (first * second).sum(axis=1)[textured] / sizes.prod(axis=0)[textured]
    return bool(cosines.mean() < SAME_BACKGROUND)


def _gradients(image: Image, blur: float) -> Array:
    grey = cv2.GaussianBlur(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), blur
    )
    return np.asarray(np.dstack(np.gradient(grey)) * blur)
