"""Markers in one image, grouped by the plane that they lie in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.board import UNIT_SQUARE, Board, homogeneous, mean_side, transformed
from afpose_core.markers.squares import FRAME_RING, MIN_CONTRAST, PAPER_RING, rectified

# How far a square's corners may be from those of its sheet's squares, in sides.
SAME_SHAPE = 0.2
PITCH_RANGE = (1.05, 2.1)
LATTICE_REACH = 3
# How far a detected marker may be from where the label puts it, in sides, in each round.
SNAP_REACHES = (0.6, 0.3)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Squares (n, 4, 2) in a plane, and the homography from it to the image."""

    image_from_plane: Array
    squares: Array
    outline: Array | None = None

    @classmethod
    def from_board(cls, board: Board, pose: Pose, camera: Camera) -> Sheet:
        """Project a board through a pinhole camera."""
        return cls(camera.as_matrix() @ board.ray_from_plane(pose), board.markers, board.outline)

    def in_image(self, points: Array) -> Array:
        return transformed(self.image_from_plane, points)

    def snapped(self, detected: Array) -> tuple[Sheet, Array]:
        """Correct the label's error with detected markers, and return those that are not ours."""
        sheet = self
        for reach in SNAP_REACHES:
            flat = transformed(np.linalg.inv(sheet.image_from_plane), detected)
            centres = flat.mean(axis=1, keepdims=True)
            gaps = np.linalg.norm(centres - self.squares.mean(axis=1), axis=2)
            ours = (gaps < reach * mean_side(self.squares)).any(axis=1)
            if ours.sum() < 3:
                break
            known = self.squares[gaps[ours].argmin(axis=1)]
            moved = (flat - centres)[ours] + known.mean(axis=1, keepdims=True)
            order = np.linalg.norm(moved[:, :, None] - known[:, None], axis=3).argmin(axis=2)
            matched = np.take_along_axis(known, order[..., None], axis=1).reshape(-1, 2)
            fitted = cv2.findHomography(matched, detected[ours].reshape(-1, 2), cv2.RANSAC, 4)[0]
            if fitted is not None:
                sign = np.sign(fitted[2] @ homogeneous(matched[0]))
                sheet = replace(self, image_from_plane=fitted * sign)
        return sheet, detected[~ours]


def find_sheets(image: Image, squares: Array) -> list[Sheet]:
    """Group whole markers, and add those of the same grid that are partly hidden or cut off."""
    sheets, left = [], list(squares)
    while left:
        members = [left.pop(0)]
        homography = cv2.getPerspectiveTransform(*np.array([UNIT_SQUARE, members[0]], np.float32))
        while (joined := _next_member(homography, members, left)) is not None:
            members.append(joined[1])
            left.pop(joined[0])
            homography = _fit_plane(np.array(members))
        sheet = Sheet(homography, transformed(np.linalg.inv(homography), np.array(members)))
        sheets.append(_completed(image, sheet) if len(members) > 1 else sheet)
    return sheets


def _next_member(
    homography: Array, members: list[Array], candidates: list[Array]
) -> tuple[int, Array] | None:
    """Return the nearest candidate of the members' shape, with its corners in their order."""
    plane_from_image = np.linalg.inv(homography)
    centres = transformed(plane_from_image, np.array(members)).mean(axis=1)
    fitting = []
    for index, corners in enumerate(candidates):
        flat = transformed(plane_from_image, corners)
        gap = np.linalg.norm(centres - flat.mean(axis=0), axis=1).min()
        for turn in range(4):
            shape = np.roll(flat - flat.mean(axis=0), turn, axis=0)
            if np.abs(shape - (UNIT_SQUARE - 0.5)).max() < SAME_SHAPE:
                fitting.append((gap, index, turn))
    if not fitting:
        return None
    _, index, turn = min(fitting)
    return index, np.roll(candidates[index], turn, axis=0)


def _fit_plane(quads: Array) -> Array:
    """Return the homography under which all quads are unit squares, wherever they lie."""
    centre, scale = quads.mean(axis=(0, 1)), quads.std(axis=(0, 1)).mean()
    denormalise = np.array([[scale, 0, centre[0]], [0, scale, centre[1]], [0, 0, 1]])
    points = homogeneous((quads - centre) / scale)
    # A square's area in the image goes as the cube of its distance from the horizon.
    areas = np.array([cv2.contourArea(quad.astype(np.float32)) for quad in quads])
    sizes = np.cbrt(areas / areas.mean())
    # Opposite sides meet on the horizon, which also settles a single row of markers.
    edges = np.cross(points, np.roll(points, -1, axis=1))
    vanishing = [np.linalg.svd(edges[:, pair].reshape(-1, 3))[2][-1] for pair in ([0, 2], [1, 3])]
    rows = np.vstack([points.mean(axis=1), 0.3 * np.array(vanishing)])
    horizon = np.linalg.lstsq(rows, np.r_[sizes, 0, 0], rcond=None)[0]
    flatten = np.vstack([np.eye(3)[:2], horizon])
    flat = transformed(flatten, points[..., :2])
    across = (flat[:, [1, 2]] - flat[:, [0, 3]]).mean(axis=(0, 1))
    down = (flat[:, [3, 2]] - flat[:, [0, 1]]).mean(axis=(0, 1))
    affine = np.vstack([np.column_stack([across, down, flat[0, 0]]), [0, 0, 1]])
    return np.asarray(denormalise @ np.linalg.inv(flatten) @ affine)


def _completed(image: Image, sheet: Sheet) -> Sheet:
    """Look for a marker at each empty place of the grid that the whole ones lie on."""
    centres = sheet.squares.mean(axis=1)
    gaps = np.abs(centres[:, None] - centres).reshape(-1, 2)
    steps = gaps.max(axis=1)[gaps.min(axis=1) < SAME_SHAPE]
    steps = steps[(steps > PITCH_RANGE[0]) & (steps < PITCH_RANGE[1])]
    if not len(steps):
        return sheet
    pitch = float(np.median(steps))
    places = np.round((centres - centres[0]) / pitch)
    on_grid = np.abs((centres - centres[0]) / pitch - places).max(axis=1) < 0.3
    ideal = places[on_grid][:, None] * pitch + UNIT_SQUARE
    seen = sheet.in_image(sheet.squares)
    homography = cv2.findHomography(ideal.reshape(-1, 2), seen[on_grid].reshape(-1, 2))[0]
    if homography is None:
        return sheet
    homography *= np.sign(homography[2] @ (0.5, 0.5, 1))
    squares = list(transformed(np.linalg.inv(homography), seen))
    low, high = places.min(axis=0).astype(int), places.max(axis=0).astype(int)
    taken, valid = {*map(tuple, places)}, np.ones(image.shape[:2], np.uint8)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    for place in product(*map(range, low - LATTICE_REACH, high + LATTICE_REACH + 1)):
        square = np.array(place) * pitch + UNIT_SQUARE
        corners = transformed(homography, square)
        in_view = (corners.max(axis=0) > 0).all() and (
            corners.min(axis=0) < image_size(image)
        ).all()
        # A gap in a row of whole markers is likely one too, even if glare has made its black pale.
        inside = (low <= place).all() and (place <= high).all()
        on_rim = ((low == place) | (high == place)).any()
        flanked = any({(*(place + step),), (*(place - step),)} <= taken for step in np.eye(2))
        darkness = 0.85 if inside and (on_rim or flanked) else 0.45
        if place not in taken and in_view and _shows_an_edge(grey, valid, corners, darkness):
            squares.append(square)
    return Sheet(homography, np.array(squares))


def _shows_an_edge(grey: Array, valid: Array, corners: Array, darkness: float) -> bool:
    """Tell whether enough of a square's outline is black inside and white just outside."""
    if mean_side(corners) < 8:
        return False
    patch, inside = rectified(grey, corners).astype(float), rectified(valid, corners) > 0
    visible = inside[FRAME_RING] & inside[PAPER_RING]
    ink, paper = patch[FRAME_RING], patch[PAPER_RING]
    edge = visible & (paper - ink > MIN_CONTRAST) & (ink < darkness * paper)
    # One straight edge proves nothing, as the board's own border is one.
    sides = (edge.reshape(4, -1).sum(axis=1) >= 3).sum()
    return bool(sides >= 2 and edge.sum() >= max(10, 0.3 * visible.sum()))
