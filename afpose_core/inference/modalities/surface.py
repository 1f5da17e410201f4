"""Evidence about a pose that depth proposed: fitting the mesh, and comparing it with the frame."""

from dataclasses import replace

import numpy as np

from afpose_core.comparison.agreement import Agreement, DepthAgreement
from afpose_core.comparison.edges import best_offset, contours
from afpose_core.comparison.features import image_features, outline_features, surface_features
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import CONFIRMED
from afpose_core.comparison.projection import CREASE
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import compared, light_mesh
from afpose_core.observation import Observation
from afpose_core.solving.depth import DepthPoints, shared_error
from afpose_core.solving.solver import Belief, Evidence, Joint, fuse, solve

SURFACE_POINTS, EDGE_POINTS, MIN_POINTS = 350, 140, 15
# In diameters: the noise that is allowed for while a track's last pose is brought to the depth.
ROUGH_NOISE = 0.03
# How far depth may lie beside the image, in radians: at rest, and while the camera moves.
MAX_OFFSET, MAX_MOVING_OFFSET = 0.008, 0.025
NO_FIT = "the mesh does not fit the depth there"


class SurfaceModality:
    def __init__(self, *, contours: bool) -> None:
        self._contours = contours

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        body, prior, depth = hypothesis.body, hypothesis.belief, observation.depth
        if depth is None:
            return hypothesis
        frame, pose = DenseFrame.from_observation(observation), prior.pose
        if pose.translation[2] < body.diameter / 2:
            return hypothesis.rejected(NO_FIT)
        start = compared(frame, body, pose)
        if hypothesis.is_expected:
            rough = _points(depth, start, ROUGH_NOISE * body.diameter)
            start = compared(frame, body, pose := solve([prior, rough], pose).pose)
        if start.pixels.counts[CONFIRMED] < MIN_POINTS:
            return hypothesis.rejected(NO_FIT)
        shared = shared_error(depth, pose.translation)
        belief, own = fuse(
            Belief(pose, prior.information),
            _depth_terms(depth, start),
            shared,
            start=pose,
            min_steps=3,
        )
        if not own.translation[2] > body.diameter / 2:
            return hypothesis.rejected(NO_FIT)
        fitted = compared(frame, body, own)
        if min(fitted.pixels.counts[CONFIRMED], len(fitted.beside.edges)) < MIN_POINTS:
            return hypothesis.rejected(NO_FIT)
        features = surface_features(fitted) | outline_features(fitted, light_mesh(body).hull)
        hypothesis = hypothesis.with_term("depth", belief, features)
        if not frame.has_colour:
            return replace(hypothesis, agreement=Agreement(fitted, own))
        belief, in_image = _fitted_to_image(belief, fitted, is_moving=hypothesis.is_expected)
        if self._contours:
            hypothesis = hypothesis.with_term("contours", belief, {})
        agreement = Agreement(fitted, in_image)
        features = hypothesis.features | image_features(agreement, is_moving=hypothesis.is_expected)
        return replace(hypothesis, features=features, agreement=agreement)


def _fitted_to_image(
    belief: Belief, fitted: DepthAgreement, *, is_moving: bool
) -> tuple[Belief, Pose]:
    """Return the belief after the image's edges, and the pose at which those fit best."""
    level, edges = fitted.projection.level, fitted.beside.edges.thinned(EDGE_POINTS)
    reach = (MAX_MOVING_OFFSET if is_moving else MAX_OFFSET) * level.camera.fx
    offset = np.zeros(6)
    if not is_moving:
        reach += float(np.linalg.norm(fitted.frame.image_offset)) * level.camera.fx
    offset[:2] = best_offset(edges, level, max(2, round(reach))) * fitted.pixel_size
    start = fitted.projection.pose.retract(offset)
    edges = replace(edges, points=edges.points + offset[:3])
    term = contours(edges, level, start, fitted.diameter, in_depth=False)
    prior = Belief.from_covariance(start, belief.covariance + np.outer(offset, offset) / 4)
    return fuse(prior, term, term.shared, start=start, min_steps=3)


def _points(depth: DepthImage, start: DepthAgreement, noise: float) -> DepthPoints:
    drawn = start.projection
    return DepthPoints.from_surface(depth, drawn.pose, *drawn.surface(SURFACE_POINTS), noise)


def _depth_terms(depth: DepthImage, start: DepthAgreement) -> Evidence:
    """The surface cannot hold a flat face from sliding, which the steps around it can."""
    drawn, edges = start.projection, start.beside.edges
    steps = edges[edges.kinds != CREASE].thinned(EDGE_POINTS)
    outline = contours(steps, drawn.level, drawn.pose, start.diameter, in_depth=True)
    return Joint((_points(depth, start, start.tolerance / 2), outline))
