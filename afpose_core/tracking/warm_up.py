"""Running an estimator once, so that its first real frame need not wait for the compilers."""

from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.inference.estimator import Expected, PoseEstimator
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from afpose_core.tracking.clock import FRAME_SECONDS
from afpose_core.tracking.tracker import Tracker

CAMERA = Camera(600.0, 600.0, 319.5, 239.5, (640, 480))
DIAMETERS_AWAY = 4
HALF_TURN = Pose(np.diag([1.0, -1.0, -1.0]), np.zeros(3))
# A track is carried by its appearance only after its first few frames.
TRACKED_FRAMES = 8


def warm_up(estimator: PoseEstimator) -> bool:
    """Search for and track a render of the first object, with depth and without.

    Tell whether it was found each time. If not, parts of the fit may still be cold.
    """
    body = next(iter(estimator.bodies.values()))
    pose = body.uncentred(_place(body))
    image, depth = _rendered(body, [_place(body)])
    was_found = True
    for metres in [depth] if estimator.needs_depth else [depth, None]:
        tracker = Tracker(estimator)
        for number in range(TRACKED_FRAMES):
            if not tracker.update(image, CAMERA, number * FRAME_SECONDS, metres):
                was_found = False
                break
        # This runs the refiner even if nothing was proposed.
        observation = Observation.from_image(image, CAMERA, depth=metres)
        estimator.locate(observation, expected=[Expected(body.name, pose)], search=False)
    return was_found


def warm_up_search_by_mesh(estimator: PoseEstimator) -> None:
    """Search a heap and an empty scene. A trained model does that by its mesh, if it has one."""
    body = next((one for one in estimator.bodies.values() if one.mesh is not None), None)
    if body is None or body.name not in estimator.pipeline.depth_modalities:
        return
    image, depth = _rendered(body, places := [_place(body), _place(body, aside=0.8)])
    coloured = Observation.from_image(image, CAMERA, depth=depth)
    estimator.pipeline.fit(coloured, proposal := Hypothesis.from_depth_pose(body, places[0]))
    # Some part of a heap is usually ambiguous, and its reason compares the mesh with itself.
    flipped = Hypothesis.from_depth_pose(body, places[0] @ HALF_TURN)
    estimator.pipeline.similar[body.name].reason(proposal, flipped)
    # A network finds nothing in a blank image, which leaves both instances to the search by mesh.
    blank, wall = _rendered(body, [])
    for metres in (depth, wall):
        findings = estimator.locate(Observation.from_image(blank, CAMERA, depth=metres))
        _ = findings.detections, findings.rejected, findings.reason


def _place(body: Body, *, aside: float = 0.0) -> Pose:
    """Return a centred pose that is some diameters `aside` from the optical axis."""
    return Pose(orbit_rotation(0.6, 0.9), body.diameter * np.array([aside, 0, DIAMETERS_AWAY]))


def _rendered(body: Body, places: Sequence[Pose]) -> tuple[Image, Array]:
    """Return an image and the depth of a body, at some centred poses before a wall."""
    (width, height), distance = CAMERA.known_size, DIAMETERS_AWAY * body.diameter
    image = np.full((height, width, 3), 90, np.uint8)
    depth = np.full((height, width), distance + body.diameter / 2, np.float32)
    if body.mesh is not None:
        for pose in map(body.uncentred, places):
            raster = rasterise(body.mesh, pose, CAMERA)
            shade(body.mesh, pose, raster, np.random.default_rng(5)).lay_over(image)
            depth[raster.mask] = raster.depth[raster.mask]
    return image, depth
