"""A picture of a scan from several sides, beside a frame with its outline."""

import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.figures import PAPER, figure
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, draw_outline
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise
from afpose_core.scanning.coverage import azimuth_of, looking_at
from afpose_core.scanning.run import Scan

CAMERA = Camera(1000, 1000, 199.5, 149.5, (400, 300))
GUESS_COLOUR, TOWARDS_LIGHT = (70, 110, 230), np.array([-0.35, -0.45, -0.82])
# Each view's azimuth from the first frame's, and its elevation, in degrees.
VIEWS = {
    "Front": (0, 20),
    "Right": (90, 20),
    "Back": (180, 20),
    "Left": (270, 20),
    "Above": (0, 90),
    "Below. Blue stripes mark what was guessed.": (0, -50),
}


def scan_picture(scan: Scan, number: int, seen: Observation) -> Image:
    """`seen` is the frame `number`, which must be one of those that were fused."""
    image, camera, _ = seen.undistorted()
    pose, image = scan.poses[number], image.copy()
    draw_outline(image, camera, pose, scan.mesh, ESTIMATE_COLOUR)
    pixels = camera.project(pose.apply(scan.mesh.hull))
    low, high = np.nanmin(pixels, axis=0), np.nanmax(pixels, axis=0)
    margin = 0.3 * (high - low).max()
    corners = np.clip([low - margin, high + margin], 0, camera.known_size).astype(int)
    close = image[corners[0, 1] : corners[1, 1], corners[0, 0] : corners[1, 0]]
    size = " x ".join(f"{1000 * side:.0f}" for side in scan.size)
    front = azimuth_of(scan.first_eye)
    views = [
        (
            name,
            _rendered(
                scan.mesh, looking_at(scan.mesh, front + np.radians(azimuth), np.radians(up))
            ),
        )
        for name, (azimuth, up) in VIEWS.items()
    ]
    frames = (f"Frame {number}", image), (f"{size} mm", close if close.size else image)
    return figure([*views[:3], frames[0], *views[3:], frames[1]], columns=4, width=400)


def _rendered(mesh: Mesh, pose: Pose) -> Image:
    assert mesh.colours is not None
    raster = rasterise(mesh, pose, CAMERA)
    colours, (rows, columns) = raster.interpolate(mesh.colours, mesh.faces), np.nonzero(raster.mask)
    colours[mesh.guessed_faces[raster.faces] & ((rows + columns) % 8 < 5)] = GUESS_COLOUR
    light = raster.interpolate(mesh.corner_normals) @ (pose.rotation.T @ TOWARDS_LIGHT)
    image = np.full((*raster.mask.shape, 3), PAPER, np.uint8)
    # The offset shows the shape of a black object.
    image[raster.mask] = ((30 + colours) * (0.3 + 0.7 * light.clip(0))[:, None]).clip(0, 255)
    return image
