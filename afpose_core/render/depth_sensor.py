"""A rendered object's depth, as a real depth camera would give it."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask, image_size
from afpose_core.geometry import Camera
from afpose_core.render.layers import smooth_noise


def as_sensed(
    depth: Array,
    cover: Mask,
    camera: Camera,
    distance: float,
    diameter: float,
    rng: np.random.Generator,
) -> Array:
    """Stand an object before a slanted surface, behind `cover`, and spoil the readings.

    `depth` is zero beside the object.
    """
    size, pixel = image_size(depth), distance / camera.fx
    slope = (camera.pixel_grid() - np.divide(size, 2)) @ rng.normal(0, 0.5 * pixel, 2)
    lumps = diameter * rng.uniform(0, 0.4) * smooth_noise(rng, size, 6)
    scene = np.where(depth > 0, depth, distance + diameter * rng.uniform(0, 1) + slope + lumps)
    scene = np.where(cover, distance - diameter * rng.uniform(0.3, 1.5) + lumps, scene)
    return spoilt(scene, camera, distance, rng)


def spoilt(scene: Array, camera: Camera, distance: float, rng: np.random.Generator) -> Array:
    """Give exact depth a camera's noise and holes, and put it a little out of register."""
    size, pixel = image_size(scene), distance / camera.fx
    scatter = rng.uniform(0.3, 1.5) * (0.001 + 0.002 * distance**2)
    grain = smooth_noise(rng, size, max(2, size[0] // 6)) + smooth_noise(rng, size, 12)
    scene = cv2.medianBlur(scene.astype(np.float32), 5) * rng.normal(1, 0.004) + scatter * grain
    steps = cv2.morphologyEx(scene, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 8 * pixel
    holes = smooth_noise(rng, size, 14) > rng.uniform(0.2, 1.5) - steps
    misregistration = rng.normal(0, 0.003 * camera.fx, 2).round().astype(int)
    return np.roll(np.where(holes, 0, scene), misregistration, (0, 1)).astype(np.float32)
