"""Evidence about a pose that depth proposed: fitting the mesh, and comparing it with the frame."""

from dataclasses import replace

import numpy as np

from afpose_core.comparison.agreement import Agreement, DepthAgreement
from afpose_core.comparison.edges import best_offset, contours
from afpose_core.comparison.features import image_features, outline_features, surface_features
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import CONFIRMED, NEAR, SEEN_THROUGH
from afpose_core.comparison.projection import CREASE
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import compared, light_mesh
from afpose_core.observation import Observation
from afpose_core.solving.depth import DepthPoints, shared_error
from afpose_core.solving.solver import Belief, Evidence, Joint, fuse, solve

SURFACE_POINTS, EDGE_POINTS, MIN_POINTS = 350, 140, 15
# A track's last pose is brought to the depth at a resolution at which the diameter spans this many
# pixels, allowing for noise of this many diameters.
ROUGH_SPAN, ROUGH_NOISE = 50, 0.03
# That is not needed if under this share of the pixels are seen through. A near miss counts less.
MAX_OFF, NEAR_WEIGHT = 0.02, 0.1
# How far depth may lie beside the image, in radians: at rest, and while the camera moves.
MAX_OFFSET, MAX_MOVING_OFFSET = 0.008, 0.025
# The mesh is drawn and fitted again if a fit moves it by this many diameters.
SETTLED, MAX_ROUNDS = 0.05, 2
# In diameters: how far around a track the frame's edges are needed.
FOCUS_RADIUS = 0.7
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
        if hypothesis.is_expected:
            if not _is_in_place(compared(frame, body, pose)):
                pose = _roughly_fitted(depth, frame, body, prior)
            frame = frame.focused(pose.translation, FOCUS_RADIUS * body.diameter)
        fitted = compared(frame, body, pose)
        for _ in range(MAX_ROUNDS):
            if fitted.pixels.counts[CONFIRMED] < MIN_POINTS:
                return hypothesis.rejected(NO_FIT)
            start, shared = fitted.projection.pose, shared_error(depth, pose.translation)
            terms, loose = (
                _depth_terms(depth, fitted, fitted.tolerance / 2),
                Belief(start, prior.information),
            )
            belief, own = fuse(loose, terms, shared, start=start, min_steps=3)
            if not own.translation[2] > body.diameter / 2:
                return hypothesis.rejected(NO_FIT)
            fitted = compared(frame, body, own)
            if _is_settled(body, start, own):
                break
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
        features = image_features(agreement, features, is_moving=hypothesis.is_expected)
        return replace(hypothesis, features=hypothesis.features | features, agreement=agreement)


def _is_in_place(agreement: DepthAgreement) -> bool:
    """A rough fit would only pull such a pose towards its neighbours in a heap."""
    counts = agreement.pixels.counts
    return bool(counts[SEEN_THROUGH] + NEAR_WEIGHT * counts[NEAR] < MAX_OFF * counts[CONFIRMED])


def _roughly_fitted(depth: DepthImage, frame: DenseFrame, body: Body, prior: Belief) -> Pose:
    """Bring a track's last pose to the depth, allowing for much more than its noise."""
    pose = prior.pose
    for _ in range(MAX_ROUNDS + 1):
        level = frame.level_for(float(pose.translation[2]), body.diameter, ROUGH_SPAN)
        terms = _depth_terms(depth, compared(frame, body, pose, level), ROUGH_NOISE * body.diameter)
        start, pose = pose, solve([Belief(pose, prior.information), terms], pose, min_steps=3).pose
        if not pose.translation[2] > body.diameter / 2:
            return start
        if _is_settled(body, start, pose):
            break
    return pose


def _is_settled(body: Body, before: Pose, after: Pose) -> bool:
    change = after.log_from(before)
    distance = np.linalg.norm(change[:3]) / body.diameter + np.linalg.norm(change[3:]) / 3
    return bool(distance < SETTLED)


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


def _depth_terms(depth: DepthImage, start: DepthAgreement, noise: float) -> Evidence:
    """The surface cannot hold a flat face from sliding, which the steps around it can."""
    drawn, edges = start.projection, start.beside.edges
    steps = edges[edges.kinds != CREASE].thinned(EDGE_POINTS)
    outline = contours(steps, drawn.level, drawn.pose, start.diameter, in_depth=True)
    surface = DepthPoints.from_surface(depth, drawn.pose, *drawn.surface(SURFACE_POINTS), noise)
    return Joint((surface, outline))
