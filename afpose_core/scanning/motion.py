"""The first pass over a recording: where the camera was, and which frames to keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ScanError
from afpose_core.observation import Observation, ReadFrame
from afpose_core.progress import progress_bar
from afpose_core.scanning.depth_maps import DepthMap
from afpose_core.scanning.keyframes import PosedFrame, add_keyframe
from afpose_core.scanning.odometry import Odometry

FrameReader = Callable[[], Iterator[tuple[int, ReadFrame]]]
"""Goes through a recording, and gives each frame's number and a function that decodes it."""

LeftOut = Literal["unreadable", "without_depth", "not_placed", "misfit"]
LEFT_OUT: dict[LeftOut, str] = {
    "unreadable": "cannot be read",
    "without_depth": "have no depth",
    "not_placed": "have no camera pose",
    "misfit": "do not fit the others",
}

# The scene is surveyed in images of about this many pixels.
SURVEY_PIXELS = 320 * 240
MIN_READINGS, MIN_FRAMES = 500, 5
MAX_LOST_SHARE = 1 / 3
# Odometry starts again if it has been lost for longer than it worked, and for this many frames.
MAX_FALSE_START = 5
# A first frame that cannot be used is stood in for by one at most this many seconds later.
MAX_AT_DELAY = 0.5


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Keyframes at a low resolution, and the point that `--at` names, if any.

    That point is given in the first keyframe's camera frame, since the poses are yet to be refined.
    """

    keyframes: list[PosedFrame]
    at: Array | None
    total: int
    left_out: Counter[LeftOut]

    def at_in_world(self, frames: list[PosedFrame]) -> Array | None:
        """Return the point, given the keyframes with their latest poses."""
        return None if self.at is None else frames[0].pose.apply(self.at)


def whole_map(seen: Observation) -> DepthMap | None:
    image, camera, depth = seen.undistorted()
    if depth is None or np.count_nonzero(depth) < MIN_READINGS:
        return None
    return DepthMap(depth, image, camera)


def follow_camera(
    frames: FrameReader, total: int, *, is_placed: bool, at: tuple[float, float] | None
) -> Trajectory:
    """Place each frame by its `fixed_from_camera` if `is_placed`, or else by odometry."""
    keyframes: list[PosedFrame] = []
    odometry, left_out, start, point = Odometry(), Counter[LeftOut](), None, None
    placed = lost = 0
    with progress_bar("camera motion", total=total) as bar:
        for number, read in frames():
            bar.update()
            if (seen := read()) is None:
                left_out["unreadable"] += 1
                continue
            start = seen.stamp if start is None else start
            if (whole := whole_map(seen)) is None:
                left_out["without_depth"] += 1
                continue
            if lost > max(placed, MAX_FALSE_START) and not is_placed and at is None:
                left_out["not_placed"] += placed
                odometry, keyframes, placed = Odometry(), [], 0
            stride = max(1, round(np.sqrt(whole.depth.size / SURVEY_PIXELS)))
            small = whole.window(0, 0, *whole.camera.known_size, stride=stride)
            pose = seen.fixed_from_camera if is_placed else odometry.place(number, small, keyframes)
            if pose is None:
                left_out["not_placed"], lost = left_out["not_placed"] + 1, lost + 1
                continue
            if at is not None and not keyframes:
                point = _point_at(at, seen, whole, delay=seen.stamp - start)
            add_keyframe(keyframes, PosedFrame(number, small, pose).lightened())
            placed, lost = placed + 1, 0
    _check_placed(placed, left_out, is_placed=is_placed)
    return Trajectory(keyframes, point, placed + left_out.total(), left_out)


def _check_placed(placed: int, left_out: Counter[LeftOut], *, is_placed: bool) -> None:
    total, lost = placed + left_out.total(), left_out["not_placed"]
    if not is_placed and lost > MAX_LOST_SHARE * (placed + lost):
        raise ScanError(
            f"the camera's motion was lost in {lost} of {total} frames: keep the object still and "
            "move the camera slowly, or give its motion with --fixed-frame or --board"
        )
    if placed >= MIN_FRAMES:
        return
    why = "".join(f", and {count} {LEFT_OUT[cause]}" for cause, count in left_out.most_common(1))
    raise ScanError(
        f"a scan needs at least {MIN_FRAMES} frames with depth: the recording has {total}{why}"
    )


def _point_at(
    at: tuple[float, float], seen: Observation, whole: DepthMap, *, delay: float
) -> Array:
    name, (width, height) = f"--at {at[0]:g},{at[1]:g}", seen.camera.known_size
    if not seen.camera.contains(np.array(at)):
        raise ScanError(f"{name} is outside the image, which is {width} x {height}")
    if delay > MAX_AT_DELAY:
        raise ScanError(
            f"{name} is a pixel of the first frame, but no frame has both depth and a camera pose "
            f"until {delay:.1f} s later: cut that start off the bag, or leave --at out"
        )
    pixel = whole.camera.project(seen.camera.unproject(np.array(at, float)))
    if (point := whole.point_near(pixel, radius=max(2, width // 200))) is None:
        raise ScanError(f"the first frame has no depth at {name}: name another pixel of the object")
    return point
