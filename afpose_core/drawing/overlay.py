"""Boxes and axes over a frame."""

import textwrap
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER
from afpose_core.geometry.mesh import box_corners
from afpose_core.geometry.region import Region
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import Manifest, ObjectRecord
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise

Colour = tuple[int, int, int]

ESTIMATE_COLOUR, TRUTH_COLOUR, TEXT_COLOUR = (255, 220, 0), (255, 255, 255), (255, 255, 255)
COVERED_COLOUR, REJECTED_COLOUR, REGION_COLOUR = (150, 130, 40), (255, 90, 90), (70, 200, 255)
AXIS_COLOURS = ((240, 50, 50), (50, 220, 50), (60, 110, 255))
EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]
SUBPIXEL_BITS, MAX_FULL_LABELS = 4, 5
# The mean width of a letter of `draw_text`, in pixels, and the height of a line.
LETTER_WIDTH, LINE_HEIGHT = 9, 19


def backdrop(observation: Observation) -> Image:
    """Return a copy of the image. If that is blank, show the depth: the nearer, the brighter."""
    image, depth = observation.image, observation.depth
    if depth is None or np.ptp(image[::4, ::4]) or depth.metres.shape != image.shape[:2]:
        return image.copy()
    is_read, grey = (depth.metres > 0) & (depth.metres < np.inf), np.zeros_like(image[..., 0])
    if is_read.any():
        # Only distances that occur get a grey, so a far floor does not flatten a heap.
        readings = depth.metres[is_read]
        levels = np.unique(readings[:: 1 + len(readings) // 1000].round(3))
        grey[is_read] = np.interp(readings, levels, np.linspace(220, 40, len(levels)))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def draw_detections(
    image: Image, camera: Camera, detections: Sequence[Detection], manifest: Manifest
) -> Image:
    """Return a copy of the frame with each detection's box, axes, name, number and score.

    In a crowd, a label is only the number, and the name if the objects differ, and an instance
    that is not free has a dim box and no axes.
    """
    canvas, is_crowd = image.copy(), len(detections) > MAX_FULL_LABELS
    # The first is drawn last, so that nothing covers it.
    for one in reversed(detections):
        record, is_dim = manifest.record(one.object), is_crowd and one.free is False
        if record.bounds_m is not None:
            colour = COVERED_COLOUR if is_dim else ESTIMATE_COLOUR
            draw_box(canvas, camera, one.pose, np.array(record.bounds_m), colour)
        if not is_dim:
            draw_axes(canvas, camera, one.pose, (record.diameter_m or UNKNOWN_DIAMETER) / 2)
    is_mixed = len({one.object for one in detections}) > 1
    for one in reversed(detections):
        record = manifest.record(one.object)
        if not is_crowd:
            _draw_label(canvas, camera, one.pose, record, one.label, TEXT_COLOUR)
        elif np.isfinite(place := camera.project(one.pose.apply(record.centre))).all():
            draw_text(canvas, f"{one.object}_" * is_mixed + str(one.instance), place)
    return canvas


def draw_rejected(
    canvas: Image, camera: Camera, candidates: Iterable[Detection], manifest: Manifest
) -> None:
    """Draw each as a dashed box with no axes, so that none is taken for a pose."""
    for one in candidates:
        record = manifest.record(one.object)
        if record.bounds_m is not None:
            bounds = np.array(record.bounds_m)
            draw_box(canvas, camera, one.pose, bounds, REJECTED_COLOUR, dashed=True)
        _draw_label(canvas, camera, one.pose, record, one.label, REJECTED_COLOUR)


def draw_region(canvas: Image, camera: Camera, region: Region) -> None:
    draw_box(canvas, camera, region.pose, region.bounds, REGION_COLOUR)


def draw_message(canvas: Image, text: str) -> None:
    """Write a few lines along the bottom."""
    zoom = _zoom(canvas)
    lines = textwrap.wrap(text, max(1, canvas.shape[1] // (LETTER_WIDTH * zoom)))
    for number, line in enumerate(reversed(lines)):
        draw_text(canvas, line, np.array([0, len(canvas) - (6 + number * LINE_HEIGHT) * zoom]))


def draw_axes(canvas: Image, camera: Camera, pose: Pose, length: float) -> None:
    for axis, colour in zip(np.eye(3) * length, AXIS_COLOURS, strict=True):
        _draw_edge(canvas, camera, pose.translation, pose.apply(axis), colour, weight=2)


def draw_box(
    canvas: Image,
    camera: Camera,
    pose: Pose,
    bounds: Array,
    colour: Colour,
    *,
    dashed: bool = False,
) -> None:
    corners = pose.apply(box_corners(bounds))
    for first, second in EDGES:
        _draw_edge(canvas, camera, corners[first], corners[second], colour, weight=1, dashed=dashed)


def draw_outline(canvas: Image, camera: Camera, pose: Pose, mesh: Mesh, colour: Colour) -> None:
    mask = rasterise(mesh, pose, camera).mask.view(np.uint8)
    loops = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    # The dark rim shows the line on a thing of its own colour.
    cv2.polylines(canvas, loops, True, (0, 0, 0), 2, cv2.LINE_AA)
    cv2.polylines(canvas, loops, True, colour, 1, cv2.LINE_AA)


def draw_text(canvas: Image, text: str, place: Array, colour: Colour = TEXT_COLOUR) -> None:
    """Write on black, moved into the canvas if need be."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, 0.5 * _zoom(canvas)
    (width, height), descent = cv2.getTextSize(text, font, scale, _zoom(canvas))
    left = int(max(0, min(place[0], canvas.shape[1] - width)))
    base = int(max(height, min(place[1], canvas.shape[0] - descent)))
    cv2.rectangle(canvas, (left, base - height - 2), (left + width, base + descent), (0, 0, 0), -1)
    cv2.putText(canvas, text, (left, base), font, scale, colour, _zoom(canvas), cv2.LINE_AA)


def _draw_label(
    canvas: Image, camera: Camera, pose: Pose, record: ObjectRecord, text: str, colour: Colour
) -> None:
    corners = box_corners(np.array(record.bounds_m or np.zeros((2, 3))))
    place = camera.project(pose.apply(corners)).min(axis=0)
    if np.isfinite(place).all():
        draw_text(canvas, text, place - (0, 6), colour)


def _zoom(canvas: Image) -> int:
    return max(1, int(canvas.shape[1]) // 800)


def _draw_edge(
    canvas: Image,
    camera: Camera,
    start: Array,
    end: Array,
    colour: Colour,
    *,
    weight: int,
    dashed: bool = False,
) -> None:
    """Draw a straight edge in pieces, so that it bends as the lens bends it."""
    pixels = camera.project(np.linspace(start, end, 8))
    pixels = pixels[(np.abs(pixels) < 1e5).all(axis=1)]
    if len(pixels) > 1:
        path = np.round(pixels * 2**SUBPIXEL_BITS).astype(np.int32)
        thickness = weight * _zoom(canvas)
        pieces = [path[at : at + 2] for at in range(0, len(path) - 1, 2)] if dashed else [path]
        cv2.polylines(canvas, pieces, False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
