"""A frame, turned and enlarged, as pictures of the camera that a locator was trained with."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera
from afpose_core.observation import Observation

OVERLAP, MAX_TILES = 0.15, 40


@dataclass(frozen=True, eq=False)
class Tile:
    """`frame_from_tile`, 2 × 3, maps its pixels to the frame's, of which one is `scale` wide."""

    observation: Observation
    frame_from_tile: Array
    scale: float

    def in_frame(self, point: Array) -> Array:
        """Return the frame's pixel that shows a point of the tile's camera."""
        return np.asarray(self.frame_from_tile @ (*self.observation.camera.project(point), 1))


def tiles(frame: Observation, training: Camera, *, zoom: float, degrees: float) -> Iterator[Tile]:
    """Cover a frame, so that things look `zoom` times as near. Too wide a frame gives none."""
    scale, size = zoom * training.fx / frame.camera.fx, np.array(training.known_size)
    middle = (np.array(frame.camera.known_size) - 1) / 2
    linear = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    spare = np.maximum(np.abs(linear) @ (2 * middle) - size, 0)
    counts = np.ceil(spare / size / (1 - OVERLAP) - 0.05).astype(int) + 1
    if counts.prod() > MAX_TILES:
        return
    image = cv2.GaussianBlur(frame.image, (0, 0), 0.4 / scale) if scale < 0.5 else frame.image
    reach = spare / 2 * (counts > 1)
    for place in product(*map(np.linspace, -reach, reach, counts)):
        move = np.column_stack([linear, size / 2 - place - linear @ middle])
        seen = Observation(cv2.warpAffine(image, move, training.known_size), training)
        yield Tile(seen, cv2.invertAffineTransform(move), scale)
