"""Telling the object from the table and from its neighbours, in a volume whose table is z = 0."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import disk
from skimage.segmentation import watershed

from afpose_core.arrays import Array
from afpose_core.scanning.fusion import Volume
from afpose_core.scanning.keyframes import PosedFrame

NEIGHBOURS = np.ones((3, 3, 3), bool)
MIN_VOXELS, TABLE_COLUMNS = 25, 4000
# The object that the camera looks at is on average within this angle of the optical axis.
MAX_OFF_AXIS = np.radians(15)
# A piece that does not reach the table belongs to an object within this share of that one's size.
MAX_GAP = 0.15
MIN_VANISHED_SHARE = 0.1
# A false ramp is lower and narrower than this share of the height of the thing that it leads to.
RAMP_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Segment:
    """The voxels just inside an object's measured surface, and those of everything else.

    `floor` is the first layer that is clear of the table. `off_centre` is how far the object is
    from what was asked for, and only compares segments.
    """

    own: Array
    others: Array
    floor: int
    bounds: Array
    off_centre: float

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.bounds[1] - self.bounds[0]))

    @property
    def is_cut_off(self) -> bool:
        """Tell whether it reaches a side or the top of the volume."""
        own = self.own
        return bool(own[[0, -1]].any() or own[:, [0, -1]].any() or own[..., -1].any())


def measured_shell(volume: Volume) -> Array:
    """Return the voxels that lie just inside a surface which at least two frames measured."""
    confirmed = ndimage.maximum_filter(volume.confirmed, 3)
    return np.asarray(confirmed & (volume.distance < 0) & (volume.distance > -2 * volume.voxel))


def vanished_shell(volume: Volume) -> Array:
    """Return the voxels in which many frames measured a surface, and others saw empty space."""
    near_solid = ndimage.maximum_filter(volume.distance < 0, 5)
    return np.asarray((volume.surface >= max(2, MIN_VANISHED_SHARE * volume.frames)) & ~near_solid)


def find_object(
    volume: Volume, shell: Array, frames: list[PosedFrame], at: Array | None
) -> Segment | None:
    """Return the thing in `shell` that is at the point `at`, or else that the camera looks at."""
    floor = _first_clear_layer(volume)
    shell = shell & (np.arange(shell.shape[2]) >= floor)
    labels = _cut_at_ramps(_labelled(volume, shell, floor), volume, floor)
    indices = np.argwhere(labels)
    points, owners = volume.points(indices), labels[tuple(indices.T)]
    pieces = {
        int(label): points[owners == label] for label in np.flatnonzero(np.bincount(owners) > 3)
    }
    scores = {
        label: _off_axis(piece, frames) if at is None else _off_point(piece, at, volume)
        for label, piece in pieces.items()
        if len(piece) >= MIN_VOXELS
    }
    if not scores or scores[chosen := min(scores, key=scores.__getitem__)] > 1:
        return None
    low = volume.origin[2] + floor * volume.voxel + volume.truncation
    members = _assembled(chosen, pieces, low)
    own, joined = np.isin(labels, members), np.vstack([pieces[label] for label in members])
    bounds = np.array([[*joined.min(axis=0)[:2], 0], joined.max(axis=0)])
    return Segment(own, shell & ~own, floor, bounds, scores[chosen])


def _first_clear_layer(volume: Volume) -> int:
    """Return the lowest layer above the table's unevenness."""
    level = int(np.round(-volume.origin[2] / volume.voxel))
    heights = volume.origin[2] + level * volume.voxel - volume.distance[..., level]
    columns = np.argwhere(np.isfinite(heights))
    outwards = np.abs(columns / heights.shape - 0.5).max(axis=1).argsort()
    sizes = np.abs(heights[tuple(columns[outwards].T)]) if len(columns) else np.zeros(1)
    # The middle may be a flat part of the object, and the rim may be beyond the table.
    unevenness = min(np.median(sizes[:TABLE_COLUMNS]), np.median(sizes[-TABLE_COLUMNS:]))
    clear = max(4 * unevenness, 1.5 * volume.noise)
    return int(np.ceil((clear - volume.origin[2]) / volume.voxel))


def _labelled(volume: Volume, shell: Array, floor: int) -> Array:
    """Number the connected pieces above the table.

    Depth is blurred where things meet the table, and that joins neighbours. So a link does not
    count if it is both narrow and hardly higher than the noise.
    """
    if not (low := volume.blurred_layers):
        return np.asarray(ndimage.label(shell, NEIGHBOURS)[0])
    wide = ndimage.binary_opening(~(volume.distance[..., floor] >= 0), disk(5 * low))
    core = shell.copy()
    core[..., floor : floor + low] &= wide[..., None]
    labels, _ = ndimage.label(core, NEIGHBOURS)
    for layer in reversed(range(floor, min(floor + low, shell.shape[2] - 1))):
        above = labels[..., layer + 1]
        labels[..., layer] += (labels[..., layer] == 0) * shell[..., layer] * above
    return np.asarray(labels)


def _cut_at_ramps(labels: Array, volume: Volume, floor: int) -> Array:
    """Split the pieces that are joined only by a low ramp beside space that no frame saw.

    Stereo invents such a ramp from an outline to whatever lies behind. It lasts through fusion if
    the camera never went round to look.
    """
    is_unseen = np.isnan(volume.distance[..., floor]) & ~labels.any(axis=2)
    if not is_unseen.any():
        return labels
    from_unseen, cut = ndimage.distance_transform_edt(~is_unseen), labels.copy()
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is None or box[2].stop - box[2].start < 2 / RAMP_SHARE:
            continue
        piece = labels[box] == label
        size = int(RAMP_SHARE * piece.shape[2])
        is_ramp = ~piece[..., size:].any(axis=2) & (from_unseen[box[:2]] < size)
        cores, count = ndimage.label(piece & ~is_ramp[..., None], NEIGHBOURS)
        if count > 1:
            parts = watershed(np.zeros(piece.shape), cores, mask=piece, connectivity=3)
            cut[box][piece] = parts[piece] + cut.max()
    return cut


def _off_axis(piece: Array, frames: list[PosedFrame]) -> float:
    """Return how far a piece usually is from the middle of the image. Over 1 is too far."""
    seen = np.array([one.pose.inverse().apply(piece[:: len(piece) // 300 + 1]) for one in frames])
    angles = np.arctan2(np.hypot(seen[..., 0], seen[..., 1]), seen[..., 2])
    # By its nearest point alone a large neighbour would win, and by its mean a crumb would.
    return float(np.median(angles.min(axis=1) + angles.mean(axis=1)) / 2 / MAX_OFF_AXIS)


def _off_point(piece: Array, at: Array, volume: Volume) -> float:
    return float(np.linalg.norm(piece - at, axis=1).min() / (2 * volume.truncation))


def _assembled(chosen: int, pieces: dict[int, Array], low: float) -> list[int]:
    """Join the pieces that belong to one object, though no measured surface links them.

    Those are the pieces within its outline from above, such as a cup's floor, and those near it
    that are higher than `low`, since something must hold them up. If the chosen piece is itself
    such a part, the object is the one that it is part of.
    """
    grounded = {label for label, piece in pieces.items() if piece[:, 2].min() <= low}
    trees = {label: KDTree(piece) for label, piece in pieces.items()}
    by_size = sorted(pieces, key=lambda label: -len(pieces[label]))
    objects: dict[int, list[int]] = {}
    for label in by_size:
        piece, gaps = pieces[label], {}
        for host in objects:
            lowest, highest = trees[host].mins, trees[host].maxes
            reach = MAX_GAP * np.linalg.norm(highest - lowest)
            if (piece.min(axis=0) > highest + reach).any() or (
                piece.max(axis=0) < lowest - reach
            ).any():
                continue
            gap = trees[host].query(piece[:: len(piece) // 200 + 1])[0].min()
            is_held = gap < reach and not {label, host} <= grounded
            if is_held or _surrounds(pieces[host][:, :2], piece[:, :2].mean(axis=0)):
                gaps[host] = gap
        objects.setdefault(min(gaps, key=gaps.__getitem__, default=label), []).append(label)
    return next(members for members in objects.values() if chosen in members)


def _surrounds(points: Array, centre: Array) -> bool:
    """Tell whether points (n, 2) leave no opening of over a quarter turn around a centre."""
    angles = np.sort(np.arctan2(*(points - centre).T))
    return bool(np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi / 2)
