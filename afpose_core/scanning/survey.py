"""Finding the table and the object in a coarse model of the scene."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ScanError
from afpose_core.scanning.fusion import Volume, fuse
from afpose_core.scanning.keyframes import PosedFrame, directions_from, distance_from, transformed
from afpose_core.scanning.motion import Trajectory
from afpose_core.scanning.registration import register
from afpose_core.scanning.segmentation import Segment, find_object, measured_shell, vanished_shell
from afpose_core.scanning.table import candidate_tables

MIN_ARC = np.radians(5)
# Half the side of the volume, as a share of the camera's distance. The second is tried if the
# object is too small for the first one's voxels, or too close to a neighbour.
RADII = (0.65, 0.25)
VOXELS_ACROSS, FUSED_FRAMES = 160, 30
# The pose errors that registration can remove, as a share of the camera's distance.
REACH = 0.03
# An image's rim, as a share of its shorter side, and how much of an object may show only there.
RIM, MAX_RIM_SHARE = 0.03, 0.005

MOVED = "the object was moved during the recording: leave it still, and move only the camera"


@dataclass(frozen=True, eq=False)
class Layout:
    """Keyframes in a frame whose z = 0 is the table, and the object's box, good to `voxel`."""

    frames: list[PosedFrame]
    bounds: Array
    voxel: float
    at: Array | None


def survey(trajectory: Trajectory) -> Layout:
    frames = trajectory.keyframes
    if (focus := trajectory.at_in_world(frames)) is None:
        focus = np.median([frame.pose.apply(frame.map.centre_point) for frame in frames], axis=0)
    check_arc(frames, focus)
    distance = distance_from(focus, frames)
    box = focus + np.array([[-1], [1]]) * RADII[0] * distance
    frames = [frame.within(box) for frame in frames]
    frames, noise = register(frames, focus, reach=REACH * distance, iterations=10)
    touches = False
    for rank, table in enumerate(candidate_tables(frames, focus, noise=noise)):
        placed = transformed(frames, table)
        some, at = placed[:: -(-len(placed) // FUSED_FRAMES)], trajectory.at_in_world(placed)
        for radius in np.multiply(RADII, distance):
            voxel = 2 * radius / VOXELS_ACROSS
            box = np.array([[-radius, -radius, -1.5 * voxel], [radius, radius, 1.2 * radius]])
            volume = fuse(some, box, voxel=voxel, noise=noise)
            found = find_object(volume, measured_shell(volume), some, at)
            if rank == 0:
                _check_still(volume, found, some, at)
                touches = found is not None
            if found is not None and not found.is_cut_off:
                if _is_in_view(found, volume, placed):
                    return Layout([one.lightened() for one in placed], found.bounds, voxel, at)
                # The plane may be a wall, on which the real table seems to stand. The camera then
                # looks past the object, and only `at` can tell that from the clutter around it.
                if at is None:
                    raise no_object(is_named=False, touches=True)
    raise no_object(is_named=trajectory.at is not None, touches=touches)


def no_object(*, is_named: bool, touches: bool) -> ScanError:
    if touches:
        return ScanError(
            "the object touches something else, or is too large for the view: stand it alone on a "
            f"table, and film all of it{'' if is_named else ', or name a pixel of it with --at'}"
        )
    if is_named:
        return ScanError("no object stands on a table at --at: name a pixel in its middle")
    return ScanError(
        "no object stands on a table where the camera looks: keep it in the middle of the image, "
        "or name a pixel of it with --at"
    )


def check_arc(frames: list[PosedFrame], point: Array) -> None:
    directions = directions_from(point, frames)
    if (arc := np.arccos(np.clip((directions @ directions.T).min(), -1, 1))) < MIN_ARC:
        raise ScanError(
            f"the camera moved too little, {np.degrees(arc):.1f}° around the object: leave the "
            "object still, and move the camera all the way around it. If you did, and the object "
            "is round and the table plain, stand it on a printed page"
        )


def _is_in_view(found: Segment, volume: Volume, frames: list[PosedFrame]) -> bool:
    """Tell whether a thing ends where it seems to, and not only where the images do."""
    points = volume.points(np.argwhere(found.own))
    views = np.zeros(len(points), int)
    for frame in frames:
        camera = frame.map.camera
        pixels = camera.project(frame.pose.inverse().apply(points))
        views += camera.contains(pixels, margin=-RIM * min(camera.known_size))
    return bool((views < 2).mean() <= MAX_RIM_SHARE)


def _check_still(
    volume: Volume, found: Segment | None, frames: list[PosedFrame], at: Array | None
) -> None:
    """Fusion erases a thing that was moved. It may leave a neighbour, or a core, to be found."""
    vanished = find_object(volume, vanished_shell(volume), frames, at)
    if vanished is None or vanished.is_cut_off:
        return
    if found is None or vanished.off_centre < 0.6 * found.off_centre - 0.05:
        raise ScanError(MOVED)
    is_core = _voxels_near(vanished, found, volume) == found.own.sum() < vanished.own.sum()
    if is_core or _voxels_near(found, vanished, volume) > 0.5 * found.own.sum():
        raise ScanError(MOVED)


def _voxels_near(host: Segment, other: Segment, volume: Volume) -> int:
    """Count the voxels of `other` in and just around the box of `host`."""
    points, margin = volume.points(np.argwhere(other.own)), 0.15 * host.size
    is_near = (points > host.bounds[0] - margin) & (points < host.bounds[1] + margin)
    return int(is_near.all(axis=1).sum())
