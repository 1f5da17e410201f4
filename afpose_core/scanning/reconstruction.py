"""The second pass: the object at full resolution, from the frames that fit it."""

from dataclasses import dataclass, replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ScanError
from afpose_core.geometry.mesh import box_corners
from afpose_core.scanning.fusion import Volume, fuse
from afpose_core.scanning.keyframes import PosedFrame, distance_from, transformed
from afpose_core.scanning.motion import MIN_FRAMES, FrameReader, whole_map
from afpose_core.scanning.registration import register
from afpose_core.scanning.segmentation import Segment, find_object, measured_shell
from afpose_core.scanning.survey import MOVED, Layout, check_arc, no_object
from afpose_core.scanning.table import levelled

# Along the diagonal of the object's box.
VOXELS_ACROSS = 150
# Smaller voxels would only hold the noise of single pixels.
MIN_VOXEL_PIXELS = 0.7
MAX_CROP_PIXELS = 400 * 400
# The room around the object in the volume, as a share of its size.
MARGIN = 0.12
REACH, ROUNDS = 0.01, 4
# A frame does not fit if it sees through this share of the object's surface.
MAX_SEEN_THROUGH = 0.15
# It was moved if this share of the frames, at the start or the end, shows only the table in place.
MOVED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The object's voxels, the frames that made them, and how many others did not fit."""

    volume: Volume
    segment: Segment
    frames: list[PosedFrame]
    misfits: int


def reconstruct(reader: FrameReader, layout: Layout) -> Reconstruction:
    """Fuse the object, and again if frames had to be left out or its box proved wrong."""
    frames, bounds, voxel, at, misfits = layout.frames, layout.bounds, layout.voxel, layout.at, 0
    for remaining in reversed(range(ROUNDS)):
        size, centre = float(np.linalg.norm(bounds[1] - bounds[0])), bounds.mean(axis=0)
        margin = (MARGIN * size + 2 * voxel) * np.array([[-1], [1]])
        box, distance = bounds + margin, distance_from(centre, frames)
        box[0, 2] = -REACH * distance
        frames = [frame.within(box) for frame in _cropped(reader, frames, box)]
        if len(frames) < MIN_FRAMES:
            raise no_object(is_named=at is not None, touches=False)
        frames, noise = register(frames, centre, reach=REACH * distance, iterations=8)
        frames = transformed(frames, levelled(frames, bounds[:, :2], tolerance=2 * noise))
        voxel = max(size / VOXELS_ACROSS, MIN_VOXEL_PIXELS * distance / frames[0].map.camera.fx)
        box[0, 2] = -1.5 * voxel
        volume = fuse(frames, box, voxel=voxel, noise=noise)
        if (segment := find_object(volume, measured_shell(volume), frames, at)) is None:
            raise no_object(is_named=at is not None, touches=False)
        fitting = _fitting(frames, volume, segment)
        is_framed = segment.size > 0.7 * size
        if not segment.is_cut_off and (not remaining or (is_framed and fitting == frames)):
            check_arc(frames, centre)
            return Reconstruction(volume, segment, frames, misfits)
        frames, misfits = fitting, misfits + len(frames) - len(fitting)
        if misfits > len(frames) or len(frames) < MIN_FRAMES:
            raise ScanError(
                f"only {len(frames)} of {len(frames) + misfits} views agree on the object's place: "
                "either it was moved, or the camera's poses are wrong"
            )
        bounds = segment.bounds + margin * segment.is_cut_off
        bounds[0, 2] = 0
    raise no_object(is_named=at is not None, touches=True)


def _cropped(reader: FrameReader, frames: list[PosedFrame], box: Array) -> list[PosedFrame]:
    """Read the frames again, and keep the part of each that shows a box."""
    wanted, crops = {frame.number: frame for frame in frames}, []
    for number, read in reader():
        if number in wanted and (seen := read()) and (whole := whole_map(seen)):
            size = whole.camera.known_size
            pixels = whole.camera.project(wanted[number].pose.inverse().apply(box_corners(box)))
            if not np.isfinite(pixels).all():
                pixels = np.array([(0, 0), size])
            low, high = np.clip([pixels.min(axis=0), pixels.max(axis=0) + 1], 0, size).astype(int)
            if (high - low).min() >= 8:
                stride = int(np.ceil(np.sqrt(np.prod(high - low) / MAX_CROP_PIXELS)))
                crops.append(replace(wanted[number], map=whole.window(*low, *high, stride=stride)))
    return crops


def _fitting(frames: list[PosedFrame], volume: Volume, segment: Segment) -> list[PosedFrame]:
    """Return the frames that show both the table and the object where the others do."""
    surface, tolerance = volume.points(np.argwhere(segment.own)), 1.5 * volume.truncation
    surface = surface[:: len(surface) // 10_000 + 1]
    table = volume.points(np.argwhere(volume.confirmed[::3, ::3, 1:2]) * 3) * (1, 1, 0)
    on_table, shown, through = np.zeros((3, len(frames)))
    for index, frame in enumerate(frames):
        residuals = frame.compare(table)[1]
        is_on, is_read = np.abs(residuals) < tolerance, np.isfinite(residuals)
        on_table[index] = is_on.sum() / max(is_read.sum(), 1)
        pixels, residuals = frame.compare(surface)
        clear = residuals + (frame.map.clearance() - frame.map.depth).ravel()[pixels]
        shown[index] = len(np.unique(pixels[residuals > -tolerance]))
        through[index] = len(np.unique(pixels[clear > tolerance]))
    has_table = on_table >= 0.3 * np.median(on_table)
    # Edge-on, a sheet may vanish from depth. It is then a small part of its usual area.
    has_object = through <= MAX_SEEN_THROUGH * np.maximum(shown, np.median(shown))
    # An object that was moved does not come back to the very same place.
    lacks, count = ~has_object[has_table], max(3, round(MOVED_SHARE * len(frames)))
    if max(lacks[:count].mean(), lacks[-count:].mean()) > 0.7:
        raise ScanError(MOVED)
    return [frame for frame, fits in zip(frames, has_table & has_object, strict=True) if fits]
