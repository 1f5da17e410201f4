"""The demo's stream: a wrist camera that moves over a few brackets on a fixture plate."""

from collections.abc import Iterator

import cv2
import numpy as np

from afpose_core.arrays import Image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.layers import smooth_noise
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade

DEMO_CAMERA = Camera(600.0, 600.0, 319.5, 239.5, (640, 480))
# Each bracket's x and y on the table in metres, and its yaw in radians.
PLACES = ((-0.115, -0.035, 0.5), (0.11, -0.055, 2.7), (0.015, 0.105, -1.0))
# The table is drawn at a pixel to the millimetre.
TABLE_PIXELS, PLATE, HOLE_PITCH = 1400, (300, 240), 50
TABLE_SEED, LIGHT_SEED = 2027, 5


def demo_frames(part: Mesh, count: int) -> Iterator[tuple[Image, list[Pose]]]:
    """Yield one smooth loop of frames with their true poses. Training never draws this scene."""
    placed = [Pose(rotation_about_z(yaw), np.array([x, y, 0])) for x, y, yaw in PLACES]
    table, edge = _table(part, placed), -TABLE_PIXELS / 2000
    plane_from_picture = np.array([[0.001, 0, edge], [0, 0.001, edge], [0, 0, 0], [0, 0, 1]])
    for phase in np.linspace(0, 2 * np.pi, count, endpoint=False):
        rotation = orbit_rotation(0.7 * np.sin(phase), np.radians(52 + 8 * np.cos(phase)))
        view = Pose(rotation, np.array([0, 0.035, 0.56 + 0.03 * np.sin(2 * phase)]))
        homography = DEMO_CAMERA.as_matrix() @ view.as_matrix()[:3] @ plane_from_picture
        image = cv2.warpPerspective(table, homography, (640, 480), borderMode=cv2.BORDER_REPLICATE)
        poses = [view @ one for one in placed]
        for pose in sorted(poses, key=lambda one: -one.translation[2]):
            raster = rasterise(part, pose, DEMO_CAMERA)
            shade(part, pose, raster, np.random.default_rng(LIGHT_SEED)).lay_over(image)
        yield image, poses


def _table(part: Mesh, placed: list[Pose]) -> Image:
    """Draw a bench with a drilled aluminium plate, and the parts' shadows on it."""
    rng, middle = np.random.default_rng(TABLE_SEED), np.full(2, TABLE_PIXELS // 2)
    table = np.full((TABLE_PIXELS, TABLE_PIXELS, 3), (58, 64, 72), np.uint8)
    for rim, colour in ((6, (34, 37, 42)), (0, (168, 172, 178))):
        reach = np.add(PLATE, rim)
        cv2.rectangle(table, (middle - reach).tolist(), (middle + reach).tolist(), colour, -1)
    for x in range(HOLE_PITCH // 2 - PLATE[0], PLATE[0], HOLE_PITCH):
        for y in range(40 - PLATE[1], PLATE[1], HOLE_PITCH):
            for radius, colour in ((6, (196, 199, 204)), (4, (70, 73, 79))):
                cv2.circle(
                    table, (middle + np.array([x, y])).tolist(), radius, colour, -1, cv2.LINE_AA
                )
    shadows = np.zeros(table.shape[:2], np.float32)
    for pose in placed:
        points = pose.apply(part.vertices) * 1000
        flat = points[:, :2] + points[:, 2:] * (0.25, 0.3) + middle
        for triangle in flat[part.faces].astype(np.int32):
            cv2.fillConvexPoly(shadows, triangle, (0.4,))
    light = (
        1 - cv2.blur(shadows, (15, 15)) + 0.04 * smooth_noise(rng, (TABLE_PIXELS, TABLE_PIXELS), 7)
    )
    return np.asarray(table * light[..., None], np.uint8)
