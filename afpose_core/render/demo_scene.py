"""The demo's stream: a camera circling the demo part on a cluttered table."""

from collections.abc import Iterator

import cv2
import numpy as np

from afpose_core.arrays import Image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.clutter import flat_clutter
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade

DEMO_CAMERA = Camera(600.0, 600.0, 319.5, 239.5, (640, 480))
TABLE_PIXELS, TABLE_METRES = 1024, 1.4
TABLE_SEED, LIGHT_SEED = 2027, 5


def demo_frames(part: Mesh, count: int) -> Iterator[tuple[Image, Pose]]:
    """Yield one smooth loop of frames with their true poses. Training never draws this scene."""
    table = flat_clutter(np.random.default_rng(TABLE_SEED), TABLE_PIXELS, shapes=260)
    table = cv2.addWeighted(table, 0.45, np.full_like(table, (96, 104, 112)), 0.55, 0)
    step, edge = TABLE_METRES / TABLE_PIXELS, -TABLE_METRES / 2
    object_from_table = np.array([[step, 0, edge], [0, step, edge], [0, 0, 0], [0, 0, 1]])
    for phase in np.linspace(0, 2 * np.pi, count, endpoint=False):
        place = np.array(
            [0.05 * np.sin(phase), 0.02 * np.cos(2 * phase), 0.46 + 0.05 * np.cos(phase)]
        )
        elevation, roll = np.radians([45 + 10 * np.sin(2 * phase), 8 * np.sin(phase)])
        rotation = rotation_towards(place) @ orbit_rotation(phase, elevation, roll)
        pose = Pose(rotation, place - rotation @ part.centre)
        homography = DEMO_CAMERA.as_matrix() @ pose.as_matrix()[:3] @ object_from_table
        image = cv2.warpPerspective(table, homography, (640, 480), borderMode=cv2.BORDER_REFLECT)
        raster = rasterise(part, pose, DEMO_CAMERA)
        shade(part, pose, raster, np.random.default_rng(LIGHT_SEED)).lay_over(image)
        yield image, pose
