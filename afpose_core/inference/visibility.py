"""How much of an instance the camera sees."""

import math
from collections.abc import Sequence

import numpy as np

from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Placement
from afpose_core.observation import Observation
from afpose_core.solving.depth import TOLERANCE, sensor_noise

POINTS = 600
# A reading hides a point if it is in front of it by this multiple of the fit's tolerance.
CLEARANCE = 1.5
# Along a ray, a steep face's readings scatter more: by one over this cosine at the most.
MIN_FACING = 0.3


def visible_share(
    observation: Observation, hypothesis: Hypothesis, placed: Sequence[Placement]
) -> float | None:
    """Return the share of the silhouette that is in the image and not hidden, if that is known.

    `placed` has the frame's instances, with this one among them.
    """
    if observation.depth and hypothesis.body.mesh and "depth" in hypothesis.evidence:
        return _from_depth(observation, observation.depth, hypothesis, placed)
    if "occlusion" in hypothesis.features:
        return math.exp(-hypothesis.features["occlusion"])
    return None


def _from_depth(
    observation: Observation, depth: DepthImage, hypothesis: Hypothesis, placed: Sequence[Placement]
) -> float:
    pose, camera = Placement.from_hypothesis(hypothesis).pose, observation.camera
    own = next(one for one in placed if one.pose is pose)
    points, normals = own.rendering.surface(POINTS)
    ranges = np.linalg.norm(points, axis=1)
    facing = np.maximum(-np.einsum("pk,pk->p", normals, points) / ranges, MIN_FACING)
    in_front = (ranges - np.linalg.norm(depth.measure(points), axis=1)) * facing
    if hypothesis.agreement:
        tolerance = CLEARANCE * hypothesis.agreement.depth.tolerance
    else:
        tolerance = TOLERANCE * sensor_noise(float(pose.translation[2]))
    hidden = (in_front > tolerance) | ~camera.contains(camera.project(points))
    # A thin part that lies on this one is lost in the depth's noise, but its pose shows it.
    for other in placed:
        if other is not own and other.body.mesh and _may_overlap(own, other):
            hidden |= other.rendering.ranges(points) < ranges
    # Where there is no reading, the part is taken to be as visible as elsewhere.
    return float(1 - hidden.sum() / max(1, (hidden | np.isfinite(in_front)).sum()))


def _may_overlap(first: Placement, second: Placement) -> bool:
    reach = (first.body.diameter + second.body.diameter) / 2
    return math.dist(first.pose.translation, second.pose.translation) < reach
