"""Stamps, poses and cameras from messages, whether rclpy's or a bag's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from afpose_core.errors import BagError
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens

SECOND = 10**9


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * SECOND + message.header.stamp.nanosec)


def pose_from_parts(position: Any, orientation: Any) -> Pose:
    values = [position.x, position.y, position.z]
    quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
    if not np.isfinite([*values, *quaternion]).all() or not np.any(quaternion):
        raise BagError(f"{values}, {quaternion} is not a pose")
    return Pose.from_quaternion_xyzw(quaternion, values)


def is_rectified(topic: str) -> bool:
    """Tell by image_pipeline's naming, as in `image_rect_color`, if a topic is undistorted."""
    return bool(re.search(r"(^|[/_])rect(ified)?([/_]|$)", topic))


def camera_from_info(info: Any, *, rectified: bool = False) -> Camera:
    """Return the camera of the images that go with a CameraInfo, after its binning and cropping."""
    # ROS 1 spells these fields in capitals.
    k, d, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp")
    size = (int(info.width), int(info.height)) if info.width and info.height else None
    if rectified:
        camera = Camera.from_matrix(np.reshape(p, (3, 4))[:, :3] if p[0] else k, size=size)
    else:
        camera = Camera.from_matrix(k, size=size)
        lens = Lens.from_ros(info.distortion_model or "plumb_bob", [float(value) for value in d])
        camera = replace(camera, lens=lens)
    roi = info.roi
    if roi.width and roi.height:
        camera = camera.cropped(roi.x_offset, roi.y_offset, (int(roi.width), int(roi.height)))
    x, y = max(1, info.binning_x), max(1, info.binning_y)
    if camera.size is None or x == y == 1:
        return camera
    width, height = camera.size[0] // x, camera.size[1] // y
    return camera.cropped(0, 0, (width * x, height * y)).resized((width, height))


def topic_names(names: Sequence[str]) -> dict[str, str]:
    """Give each object a different name that is valid in a topic."""
    tokens: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:100]
        base = base if base[:1].isalpha() else f"object_{base}".rstrip("_")
        variants = (base, *(f"{base}_{number}" for number in range(2, len(names) + 2)))
        tokens[name] = next(token for token in variants if token not in tokens.values())
    return tokens
