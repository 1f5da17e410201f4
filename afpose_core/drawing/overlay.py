"""Boxes and axes over a frame."""

from collections.abc import Iterable

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER
from afpose_core.geometry.mesh import box_corners
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import Manifest
from afpose_core.render.rasteriser import rasterise

Colour = tuple[int, int, int]

ESTIMATE_COLOUR, TRUTH_COLOUR = (255, 220, 0), (255, 255, 255)
AXIS_COLOURS = ((240, 50, 50), (50, 220, 50), (60, 110, 255))
EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]
SUBPIXEL_BITS = 4


def draw_detections(
    image: Image, camera: Camera, detections: Iterable[Detection], manifest: Manifest
) -> Image:
    """Return a copy of the frame with each detection's box, axes, name, number and score."""
    canvas = image.copy()
    for detection in detections:
        record, pose = manifest.record(detection.object), detection.pose
        corners = np.zeros((1, 3))
        if record.bounds_m is not None:
            corners = box_corners(np.array(record.bounds_m))
            draw_box(canvas, camera, pose, np.array(record.bounds_m), ESTIMATE_COLOUR)
        draw_axes(canvas, camera, pose, (record.diameter_m or UNKNOWN_DIAMETER) / 2)
        place = camera.project(pose.apply(corners)).min(axis=0)
        if np.isfinite(place).all():
            draw_text(canvas, detection.label, place - (0, 6))
    return canvas


def draw_axes(canvas: Image, camera: Camera, pose: Pose, length: float) -> None:
    for axis, colour in zip(np.eye(3) * length, AXIS_COLOURS, strict=True):
        _draw_edge(canvas, camera, pose.translation, pose.apply(axis), colour, weight=2)


def draw_box(canvas: Image, camera: Camera, pose: Pose, bounds: Array, colour: Colour) -> None:
    corners = pose.apply(box_corners(bounds))
    for first, second in EDGES:
        _draw_edge(canvas, camera, corners[first], corners[second], colour, weight=1)


def draw_outline(canvas: Image, camera: Camera, pose: Pose, mesh: Mesh, colour: Colour) -> None:
    mask = rasterise(mesh, pose, camera).mask.view(np.uint8)
    loops = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    # The dark rim shows the line on a thing of its own colour.
    cv2.polylines(canvas, loops, True, (0, 0, 0), 2, cv2.LINE_AA)
    cv2.polylines(canvas, loops, True, colour, 1, cv2.LINE_AA)


def draw_text(canvas: Image, text: str, place: Array) -> None:
    """Write white on black, moved into the canvas if need be."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, 0.5 * _zoom(canvas)
    (width, height), descent = cv2.getTextSize(text, font, scale, _zoom(canvas))
    left = int(max(0, min(place[0], canvas.shape[1] - width)))
    base = int(max(height, min(place[1], canvas.shape[0] - descent)))
    cv2.rectangle(canvas, (left, base - height - 2), (left + width, base + descent), (0, 0, 0), -1)
    cv2.putText(canvas, text, (left, base), font, scale, (255,) * 3, _zoom(canvas), cv2.LINE_AA)


def _zoom(canvas: Image) -> int:
    return max(1, int(canvas.shape[1]) // 800)


def _draw_edge(
    canvas: Image, camera: Camera, start: Array, end: Array, colour: Colour, *, weight: int
) -> None:
    """Draw a straight edge in pieces, so that it bends as the lens bends it."""
    pixels = camera.project(np.linspace(start, end, 8))
    pixels = pixels[(np.abs(pixels) < 1e5).all(axis=1)]
    if len(pixels) > 1:
        path = np.round(pixels * 2**SUBPIXEL_BITS).astype(np.int32)
        thickness = weight * _zoom(canvas)
        cv2.polylines(canvas, [path], False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
