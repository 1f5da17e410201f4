"""Holes in depth that have the size and shape of a mesh, as a black or shiny part leaves."""

from weakref import WeakKeyDictionary

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.frame import DenseFrame
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.shape import render
from afpose_core.solving.rendering import SPAN_DIAMETERS
from afpose_core.steps import Steps

VIEWS, VIEWS_PER_STEP, PIXELS, DIAMETERS_AWAY = 120, 8, 48, 5
# Shapes are compared on a polar grid, out to this multiple of the root of their area.
ROLLS, RINGS, RADIUS = 36, 16, 1.3
MIN_PIXELS, MAX_HOLES = 200, 12
# A hole is a view's silhouette if their areas agree within this factor, and they overlap this much.
AREA_FACTOR, MIN_OVERLAP = 1.7, 0.68
CURE = "it may be too dark, shiny or near for the camera, so change the exposure or the distance"

_SILHOUETTES: WeakKeyDictionary[Body, tuple[Array, Array]] = WeakKeyDictionary()


def part_without_readings(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    level = DenseFrame.from_observation(inquiry.observation).finest
    # This drops the thin shadows beside steps, and stray readings inside a hole.
    holes = cv2.medianBlur((level.depth <= 0).view(np.uint8), 7)
    _, labels, boxes, centres = cv2.connectedComponentsWithStats(holes)
    (height, width), (left, top, wide, high, areas) = holes.shape, boxes.T
    is_inside = (left > 0) & (top > 0) & (left + wide < width) & (top + high < height)
    candidates = np.flatnonzero(is_inside & (areas >= MIN_PIXELS))
    best, diagnosis = MIN_OVERLAP, None
    for label in candidates[np.argsort(-areas[candidates])][:MAX_HOLES]:
        yield
        hole = labels == label
        around = level.depth[cv2.dilate(hole.view(np.uint8), np.ones((9, 9), np.uint8)) > hole]
        if not len(around := around[around > 0]):
            continue
        # What an object rests on is as near as the object, and the rest is behind it.
        distance = float(np.quantile(around, 0.2))
        ray = level.camera.unproject(centres[label])
        for body in inquiry.wanted if inquiry.is_in_region(ray * distance / ray[2]) else ():
            shapes, sizes = yield from _silhouettes(body)
            ratios = areas[label] / inquiry.span(body, distance) ** 2 / sizes
            overlap = _overlap(hole, shapes[np.abs(np.log(ratios)) < np.log(AREA_FACTOR)])
            if overlap > best:
                (column, row), best = centres[label], overlap
                diagnosis = Diagnosis(
                    Cause.NO_READINGS,
                    f"depth has no readings in a patch with the size and shape of {body.name}, at "
                    f"pixel {column:.0f}, {row:.0f}: {CURE}, or use `afpose train` for a model "
                    "that works from colour",
                )
    return diagnosis


def _silhouettes(body: Body) -> Steps[tuple[Array, Array]]:
    """Return the mesh's shapes from all sides, and their areas in square diameters."""
    if body not in _SILHOUETTES:
        shapes, areas = [], []
        centre = np.array([0, 0, DIAMETERS_AWAY * body.diameter])
        for number, direction in enumerate(sphere_directions(VIEWS)):
            if number % VIEWS_PER_STEP == 0:
                yield
            pose = Pose(rotation_towards(-direction).T, centre)
            if (mask := render(body, pose, PIXELS).raster.mask).any():
                shapes.append(_polar(mask))
                areas.append(mask.mean() * SPAN_DIAMETERS**2)
        _SILHOUETTES[body] = np.reshape(shapes, (-1, ROLLS * RINGS)), np.array(areas)
    return _SILHOUETTES[body]


def _polar(mask: Mask) -> Array:
    """Return a shape (ROLLS, RINGS) about its centroid, whatever its size."""
    moments = cv2.moments(mask.view(np.uint8))
    area = moments["m00"]
    centroid, flags = (moments["m10"] / area, moments["m01"] / area), cv2.WARP_FILL_OUTLIERS
    polar = cv2.warpPolar(mask.view(np.uint8), (RINGS, ROLLS), centroid, RADIUS * area**0.5, flags)
    return np.asarray(polar, np.float32)


def _overlap(hole: Mask, shapes: Array) -> float:
    """Return the best intersection over union of a hole with any of some shapes, at any roll."""
    if not len(shapes):
        return 0.0
    cells, polar = np.tile(np.arange(RINGS) + 0.5, ROLLS), _polar(hole)
    rolled = np.array([np.roll(polar, roll, axis=0).ravel() for roll in range(ROLLS)]) * cells
    shared = shapes @ rolled.T
    return float((shared / ((shapes @ cells)[:, None] + rolled[0].sum() - shared + 1e-9)).max())
