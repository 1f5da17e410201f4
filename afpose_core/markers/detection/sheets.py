"""What is printed on one plane, and where that plane is in an image."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.board import Board, grown, homogeneous, mean_side, transformed
from afpose_core.markers.detection.quads import holds, side_lengths

# The paper around a marker goes too, by this share of its side. Left in place, it would be a grid.
MARGIN = 0.22
SOLID_MARGIN = 0.12
# How far a detected marker may be from where the label puts it, in sides, in each round.
SNAP_REACHES = (0.6, 0.3)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A board or a loose marker, as one image shows it.

    `squares` are the markers' corners in the sheet's plane, and `solids` those of its plain black
    squares, such as a chessboard's. Both are (n, 4, 2).

    `margin` is the paper that goes with a marker, as a share of its side.
    """

    image_from_plane: Array
    squares: Array
    outline: Array | None = None
    solids: Array = field(default_factory=lambda: np.zeros((0, 4, 2)))
    margin: float = MARGIN

    @classmethod
    def from_board(cls, board: Board, pose: Pose, camera: Camera) -> Sheet:
        """Project a board through a pinhole camera."""
        return cls(camera.as_matrix() @ board.ray_from_plane(pose), board.markers, board.outline)

    @classmethod
    def from_pixels(cls, image_from_plane: Array, squares: Array, solids: Array) -> Sheet:
        """Build from corners in the image. They keep whatever the lens or a bend did to them."""
        inverse = np.linalg.inv(image_from_plane)
        flat = (transformed(inverse, quads) for quads in (squares, solids))
        squares, solids = (quads[np.isfinite(quads).all(axis=(1, 2))] for quads in flat)
        return cls(image_from_plane, squares, solids=solids)

    @property
    def inked(self) -> Array:
        return np.concatenate([self.squares, self.solids])

    def in_image(self, points: Array) -> Array:
        return transformed(self.image_from_plane, points)

    def with_margins(self) -> Array:
        """Return every marker and solid in the plane, each with the paper that goes with it."""
        inked, counts = self.inked, (len(self.squares), len(self.solids))
        widths = np.repeat([self.margin, SOLID_MARGIN], counts) * mean_side(self.squares)
        arms = inked - inked.mean(axis=1, keepdims=True)
        stretch = 2**0.5 * widths[:, None] / np.linalg.norm(arms, axis=2)
        return np.asarray(inked + arms * stretch[..., None])

    def has(self, quads: Array) -> Array:
        """Tell which quadrilaterals of the image are this sheet's markers or solids."""
        own = self.in_image(self.inked)
        sizes, own_sizes = (side_lengths(x).mean(axis=1) for x in (quads, own))
        centred = holds(grown(own, -0.2), quads.mean(axis=1))
        return np.asarray((centred & (np.abs(sizes / own_sizes[:, None] - 1) < 0.3)).any(axis=0))

    def snapped(self, detected: Array) -> Sheet:
        """Correct a label's error with the markers that were detected."""
        sheet = self
        for reach in SNAP_REACHES:
            flat = transformed(np.linalg.inv(sheet.image_from_plane), detected)
            centres = flat.mean(axis=1, keepdims=True)
            distances = np.linalg.norm(centres - self.squares.mean(axis=1), axis=2)
            ours = (distances < reach * mean_side(self.squares)).any(axis=1)
            if ours.sum() < 3:
                break
            known = self.squares[distances[ours].argmin(axis=1)]
            moved = (flat - centres)[ours] + known.mean(axis=1, keepdims=True)
            order = np.linalg.norm(moved[:, :, None] - known[:, None], axis=3).argmin(axis=2)
            matched = np.take_along_axis(known, order[..., None], axis=1)
            fitted = fit_plane(matched, detected[ours], tolerance=4)
            if fitted is not None:
                sheet = replace(self, image_from_plane=fitted)
        return sheet


def margin_for(gap: float, *, solids: bool) -> float:
    """Return a margin that leaves no lines between markers, and no teeth along a board's edge.

    `gap` is the paper between markers, or with `solids` around each, in marker sides.
    """
    if solids:
        return gap + SOLID_MARGIN
    return max(MARGIN, gap / 2 + 0.05) if gap < 0.8 else MARGIN


def merged(sheets: list[Sheet], extra: Sheet) -> list[Sheet]:
    """Add what only `extra` has, to the sheet that is the same board if there is one."""
    squares, solids = extra.in_image(extra.squares), extra.in_image(extra.solids)
    shared = [one.has(squares).sum() for one in sheets]
    if not any(shared):
        return [*sheets, extra]
    for one in sheets:
        squares, solids = squares[~one.has(squares)], solids[~one.has(solids)]
    same = sheets[int(np.argmax(shared))]
    more = Sheet.from_pixels(same.image_from_plane, squares, solids)
    if not len(more.inked):
        return sheets
    # A labelled board is painted only within its outline.
    if same.outline is not None:
        return [*sheets, extra]
    joined = replace(
        same,
        squares=np.concatenate([same.squares, more.squares]),
        solids=np.concatenate([same.solids, more.solids]),
    )
    return [joined if one is same else one for one in sheets]


def fit_plane(points: Array, pixels: Array, *, tolerance: float | None = None) -> Array | None:
    """Return the homography from points (..., 2) to pixels, ignoring any beyond a `tolerance`."""
    points, pixels = points.reshape(-1, 2), pixels.reshape(-1, 2)
    fitted = cv2.findHomography(points, pixels, cv2.RANSAC if tolerance else 0, tolerance or 0)[0]
    if fitted is None or np.linalg.cond(fitted) > 1e12:
        return None
    return np.asarray(fitted * np.sign(fitted[2] @ homogeneous(points.mean(axis=0))))
