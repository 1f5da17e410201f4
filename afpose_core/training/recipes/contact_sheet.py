"""A sheet of training images with their labels, for the user to check."""

import cv2
import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, draw_axes, draw_box
from afpose_core.training.locator.patches import Patches
from afpose_core.training.refiner.crops import Crops
from afpose_core.training.synthesis.scenes import Composite

COLUMNS, SIDE = 7, 192


def contact_sheet(patches: Patches, crops: Crops, rng: np.random.Generator) -> Image:
    """Draw two rows of the locator's patches, and three of the refiner's crops."""
    rows = [
        np.hstack([_labelled(*source.draw(rng)[:2]) for _ in range(COLUMNS)])
        for source in (patches, patches, crops, crops, crops)
    ]
    return np.vstack(rows)


def _labelled(image: Image, scene: Composite) -> Image:
    canvas, camera = cv2.resize(image, (SIDE, SIDE)), scene.camera.resized((SIDE, SIDE))
    for known, pose, _ in scene.instances:
        draw_box(canvas, camera, pose, known.mesh.bounds, ESTIMATE_COLOUR)
        draw_axes(canvas, camera, pose, known.diameter / 3)
    return canvas
