"""Holes in depth that have a mesh's outline, as a black or shiny part leaves them."""

from collections.abc import Iterator

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.edges import across, contours, support
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.projection import OUTLINE
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.diagnosis.causes import NO_READINGS_CURE, Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.silhouettes import silhouettes
from afpose_core.inference.shape import compared
from afpose_core.solving.covariances import along_the_ray
from afpose_core.solving.solver import Belief, solve
from afpose_core.steps import Steps

MIN_PIXELS, MAX_HOLES, STARTS = 700, 6, 5
# A hole is cut where it is narrower than this share of its greatest width.
NECK = 0.55
# How much a hole must overlap a silhouette, and at what overlap it needs little from the image.
MIN_OVERLAP, SURE_OVERLAP = 0.7, 0.85
# An outline is fitted to the image once at each of these sizes, in pixels across.
SPANS = 50, 50, 100, 100, 130
# How far a start may be off: sideways in diameters, as a share of the distance, in tilt and roll.
DEVIATIONS = np.array([0.1, 0.15, 0.25, 0.25])
OUTLINE_POINTS, REACH = 120, 1.6
# Along what share of the outline the image must have edges, at each of those overlaps.
MIN_SUPPORT, FAINT_SUPPORT = 0.5, 0.32


def part_without_readings(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    frame = DenseFrame.from_observation(inquiry.observation)
    level = frame.finest
    for hole in _holes(level.depth):
        yield
        around = level.depth[cv2.dilate(hole.view(np.uint8), np.ones((9, 9), np.uint8)) > hole]
        if not len(around := around[around > 0]):
            continue
        # What an object rests on is as near as the object, and the rest is behind it.
        distance = float(np.quantile(around, 0.2))
        for body in inquiry.wanted:
            starts = silhouettes(body).poses(
                hole, level.camera, distance, count=STARTS, min_overlap=MIN_OVERLAP
            )
            for start, overlap in starts:
                yield
                is_shown = overlap > SURE_OVERLAP
                if frame.has_colour:
                    needed = FAINT_SUPPORT if is_shown else MIN_SUPPORT
                    is_shown = _outline_support(frame, body, start) > needed
                if is_shown and inquiry.is_in_region(start.translation):
                    return _diagnosis(body, level.camera.project(start.translation))
    return None


def _outline_support(frame: DenseFrame, body: Body, pose: Pose) -> float:
    """Fit a mesh's outline to the image, and return the share of it that then lies on edges."""
    distance = float(pose.translation[2])
    deviations = DEVIATIONS * (body.diameter, distance, 1, 1)
    prior = Belief.from_covariance(pose, along_the_ray(pose.translation, deviations**2))
    for span in SPANS:
        level = frame.level_for(distance, body.diameter, span)
        edges = compared(frame, body, pose, level).projection.edges
        if not len(edges := edges[edges.kinds == OUTLINE].thinned(OUTLINE_POINTS)):
            return 0.0
        pose = solve(
            [prior, contours(edges, level, pose, body.diameter, in_depth=False)], pose
        ).pose
    edges = compared(frame, body, pose, level).projection.edges
    lines = across(edges[edges.kinds == OUTLINE], level, in_depth=False)
    return float(support(*lines, REACH).sum() / max(1, len(lines[0])))


def _diagnosis(body: Body, pixel: Array) -> Diagnosis:
    return Diagnosis(
        Cause.NO_READINGS,
        f"depth has no readings in a patch with the size and shape of {body.name}, at pixel "
        f"{pixel[0]:.0f}, {pixel[1]:.0f}: {NO_READINGS_CURE}, or use `afpose train` for a model "
        "that works from colour",
    )


def _holes(depth: Array) -> Iterator[Mask]:
    """Yield each large hole that is wholly in view, and its body without any narrow arms."""
    # This drops the thin shadows beside steps, and stray readings inside a hole.
    holes = cv2.medianBlur((depth <= 0).view(np.uint8), 7)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(holes)
    areas = boxes[:, cv2.CC_STAT_AREA] * (np.arange(len(boxes)) > 0)
    for label in np.argsort(-areas)[: min(MAX_HOLES, (areas >= MIN_PIXELS).sum())]:
        whole = labels == label
        inset = cv2.distanceTransform(np.pad(whole, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        radius = NECK * inset.max()
        _, parts = cv2.connectedComponents((inset > radius).view(np.uint8))
        beside = (parts != parts.flat[inset.argmax()]).view(np.uint8)
        core = cv2.distanceTransform(beside, cv2.DIST_L2, 3) <= radius
        for hole in (whole, core):
            is_whole = not (hole[[0, -1]].any() or hole[:, [0, -1]].any())
            if is_whole and hole.sum() >= MIN_PIXELS:
                yield hole
