"""Finding a board's geometry in an object's frame, from labelled frames alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Frame
from afpose_core.errors import BoardError
from afpose_core.geometry import Pose
from afpose_core.geometry.board import UNIT_SQUARE, Board, grown, homogeneous, mean_side
from afpose_core.geometry.rotations import rotation_about_z, rotation_towards
from afpose_core.markers.detection.finding import find_sheets
from afpose_core.markers.detection.quads import as_grey, holds, polygon_mask
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.detection.squares import find_squares

MAX_FRAMES, TOUCHED_FRAMES = 120, 20
MIN_OBSERVATIONS = 3
MIN_EXPLAINED = 0.6
PICTURE_PIXELS = 700
# How far beyond the outer markers the board's edge is looked for, in marker sides.
EDGE_REACH = 1.0

Posed = tuple[Frame, Pose]


@dataclass(frozen=True, eq=False)
class _Observations:
    """Markers seen in any frame: the camera's place (n, 3) and rays to the corners (n, 4, 3)."""

    camera_positions: Array
    rays: Array

    def on_plane(self, normal: Array, height: float) -> Array:
        """Return the corners (n, 4, 2) where the rays meet a plane."""
        lengths = (height - self.camera_positions @ normal)[:, None] / (self.rays @ normal)
        points = self.camera_positions[:, None] + self.rays * lengths[..., None]
        return np.asarray(points @ rotation_towards(normal)[:, :2])


def posed_frames(frames: Sequence[Frame], object_id: int) -> list[Posed]:
    """Pair frames that hold an object exactly once with its pose."""
    pairs = ((f, [one.pose for one in f.instances if one.object_id == object_id]) for f in frames)
    return [(frame, poses[0]) for frame, poses in pairs if len(poses) == 1]


def find_board(frames: Sequence[Posed]) -> Board:
    """Find the plane in which all frames' markers coincide, then their squares and its edge."""
    frames = _subsampled(frames)
    seen = _observations(frames, find_squares)
    normal = _normal(seen)
    height = _height(seen, normal)
    groups = _groups(seen.on_plane(normal, height))
    if sum(map(len, groups)) < MIN_EXPLAINED * len(seen.camera_positions):
        raise BoardError("the markers do not stay in one place in the object's frame")
    normal, height = _refine_plane(seen, groups, normal, height)
    corners = seen.on_plane(normal, height)
    markers = np.array([_median_square(corners[group]) for group in _groups(corners)])
    markers = np.concatenate([markers, _touched(frames, markers, normal, height)])
    # Rotate the board's axes along the markers' edges, by as little as possible.
    edges = (markers - np.roll(markers, 1, axis=1)) @ (1, 1j)
    rotation = rotation_about_z(float(np.angle((edges**4).sum())) / 4)
    axes = rotation_towards(normal)
    board = Board(Pose(axes @ rotation, normal * height), np.zeros(2), markers @ rotation[:2, :2])
    side = board.marker_side
    low, high = board.markers.min(axis=(0, 1)), board.markers.max(axis=(0, 1))
    padded = _framed(board, low - EDGE_REACH * side, high + EDGE_REACH * side)
    before, after = _paper_margins(top_down(padded, frames, margin=0), padded, side)
    return _framed(board, low - before, high + after)


def top_down(board: Board, frames: Sequence[Posed], *, margin: float = 0.05) -> Image:
    """Return the median of the frames warped onto the board, with x right and y up."""
    extent = board.size * (1 + 2 * margin)
    step = extent.max() / PICTURE_PIXELS
    width, height = np.round(extent / step).astype(int).tolist()
    left, top = (extent - step) / 2 * (-1, 1)
    plane_from_picture = np.array([[step, 0, left], [0, -step, top], [0, 0, 1]])
    layers = []
    for frame, pose in _subsampled(frames)[:: -(-len(_subsampled(frames)) // 40)]:
        homography = (
            Sheet.from_board(board, pose, frame.camera).image_from_plane @ plane_from_picture
        )
        image = cv2.cvtColor(frame.read_image(), cv2.COLOR_RGB2RGBA)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        layers.append(cv2.warpPerspective(image, homography, (width, height), flags=flags))
    stack = np.array(layers)
    inside = stack[..., 3:] == 255
    # Sorting what is out of view to the top puts each pixel's median at half of its own count.
    ordered = np.sort(np.where(inside, stack[..., :3], 255), axis=0, kind="stable")
    counts = inside.sum(axis=0)
    return np.asarray(np.take_along_axis(ordered, counts[None] // 2, axis=0)[0] * (counts > 0))


def marker_density(board: Board, frames: Sequence[Posed]) -> Array:
    """Return the share of frames in which each pixel is a marker, at the first frame's size."""
    size = frames[0][0].camera.known_size
    total = np.zeros(size[::-1])
    for frame, pose in frames:
        sheet = Sheet.from_board(board, pose, frame.camera.resized(size))
        total += polygon_mask(sheet.in_image(sheet.squares), size)
    return total / len(frames)


def _subsampled(frames: Sequence[Posed]) -> Sequence[Posed]:
    return frames[:: max(1, -(-len(frames) // MAX_FRAMES))]


def _with_touched_markers(image: Image) -> Array:
    whole = find_squares(image)
    sheets = find_sheets(as_grey(image), whole, whole[:0])
    return np.concatenate([whole[:0], *(sheet.in_image(sheet.squares) for sheet in sheets)])


def _touched(frames: Sequence[Posed], markers: Array, normal: Array, height: float) -> Array:
    """Return the markers that something lies on, which are whole in no frame."""
    frames = frames[:: -(-len(frames) // TOUCHED_FRAMES)]
    with suppress(BoardError):
        corners = _observations(frames, _with_touched_markers).on_plane(normal, height)
        groups = _groups(corners)
        often = [group for group in groups if len(group) > 0.5 * len(groups[0])]
        found = np.reshape([_median_square(corners[group]) for group in often], (-1, 4, 2))
        return np.asarray(found[~holds(grown(markers, 0.4), found.mean(axis=1)).any(axis=0)])
    return markers[:0]


def _observations(frames: Sequence[Posed], find: Callable[[Image], Array]) -> _Observations:
    camera_positions, rays = [], []
    for frame, pose in frames:
        for corners in find(frame.read_image()):
            camera_positions.append(pose.inverse().translation)
            rays.append(frame.camera.unproject(corners) @ pose.rotation)
    if len(camera_positions) < 2 * MIN_OBSERVATIONS:
        raise BoardError(
            f"only {len(camera_positions)} square markers were seen in {len(frames)} frames"
        )
    return _Observations(np.array(camera_positions), np.array(rays))


def _normal(seen: _Observations) -> Array:
    """A square's opposite sides are parallel, so each observation gives the plane's direction."""
    sides = np.cross(seen.rays, np.roll(seen.rays, 1, axis=1))
    normals = np.cross(np.cross(sides[:, 0], sides[:, 2]), np.cross(sides[:, 1], sides[:, 3]))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    normals *= -np.sign((normals * seen.rays[:, 0]).sum(axis=1, keepdims=True))
    median = np.median(normals, axis=0)
    return np.asarray(median / (np.linalg.norm(median) + 1e-12))


def _height(seen: _Observations, normal: Array) -> float:
    """Slide the plane to where the most observations coincide."""
    lowest, reach = (
        np.quantile(seen.camera_positions @ normal, 0.02),
        np.linalg.norm(seen.camera_positions, axis=1).mean(),
    )
    heights = np.linspace(-reach, lowest - 0.02 * reach, 240)
    counts = []
    for height in heights:
        corners = seen.on_plane(normal, height)
        tree = KDTree(corners.mean(axis=1))
        counts.append(tree.count_neighbors(tree, 0.15 * _typical_side(corners)))
    if np.ptp(seen.camera_positions, axis=0).max() < 0.05 * reach:
        raise BoardError("the frames are all taken from one place, so the board's depth is unknown")
    return float(heights[np.argmax(counts)])


def _typical_side(corners: Array) -> float:
    return float(np.median(np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1)))


def _groups(corners: Array) -> list[Array]:
    """Return the indices of each marker's observations, densest first."""
    centres, side = corners.mean(axis=1), _typical_side(corners)
    tree, free, groups = KDTree(centres), np.ones(len(centres), bool), []
    crowding = tree.query_ball_point(centres, 0.15 * side, return_length=True)
    for seed in np.argsort(-crowding):
        if free[seed] and crowding[seed] >= max(MIN_OBSERVATIONS, 0.04 * crowding.max()):
            distances = np.linalg.norm(centres - centres[seed], axis=1)
            groups.append(np.flatnonzero(free & (distances < 0.3 * side)))
            free &= distances > 0.7 * mean_side(corners[seed])
    return groups


def _refine_plane(
    seen: _Observations, groups: Sequence[Array], normal: Array, height: float
) -> tuple[Array, float]:
    """Tilt and shift the plane until each marker's observations lie closest together."""
    axes, side = rotation_towards(normal), _typical_side(seen.on_plane(normal, height))

    def plane(values: Array) -> tuple[Array, float]:
        tilted = axes @ homogeneous(values[:2] / 10)
        return tilted / np.linalg.norm(tilted), height + float(values[2]) * side

    def mean_residual(values: Array) -> float:
        centres = seen.on_plane(*plane(values)).mean(axis=1)
        residuals = [
            np.linalg.norm(centres[g] - np.median(centres[g], axis=0), axis=1) for g in groups
        ]
        return float(np.concatenate(residuals).mean() / side)

    start = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
    return plane(
        minimize(
            mean_residual, start[0], method="Nelder-Mead", options={"initial_simplex": start}
        ).x
    )


def _median_square(observations: Array) -> Array:
    """Return the square at the observations' median place, size and direction."""
    centres = observations.mean(axis=1, keepdims=True)
    arms = (observations - centres) @ (1, 1j)
    arm = np.median(np.abs(arms).mean(axis=1)) * np.exp(1j * np.angle((arms**4).sum()) / 4)
    corners = arm * 1j ** np.arange(len(UNIT_SQUARE))
    return np.asarray(np.median(centres, axis=0) + np.column_stack([corners.real, corners.imag]))


def _framed(board: Board, low: Array, high: Array) -> Board:
    """Return the board with a new outline, and its origin in the middle of that."""
    centre = (low + high) / 2
    pose = board.object_from_board @ Pose(np.eye(3), np.append(centre, 0))
    markers = board.markers - centre
    rows = np.round(markers.mean(axis=1) / board.marker_side * 2)
    return Board(pose, high - low, markers[np.lexsort((rows[:, 0], -rows[:, 1]))])


def _paper_margins(picture: Image, board: Board, side: float) -> tuple[Array, Array]:
    """Return how far the paper goes on past the markers, towards -x and -y, and +x and +y."""
    grey, step = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), board.size.max() / PICTURE_PIXELS
    reach, margins = round(EDGE_REACH * side / step), []
    for outwards_up in (np.rot90(grey, -1), grey[::-1], np.rot90(grey), grey):
        profile = np.median(outwards_up[:reach, reach:-reach], axis=1)[::-1]
        start = int(np.argmax(profile[: max(2, reach // 6)]))
        ended = np.flatnonzero(profile[start:] < 0.6 * profile[start])
        margins.append((start + ended[0] if len(ended) else reach / 4) * step)
    return np.array(margins[:2]), np.array(margins[2:])
