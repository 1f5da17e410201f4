"""What a camera's topics and headers mean. One rule serves the node, the commands and the bags."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError
from afpose_core.files.calibration import parse_camera
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.rotations import nearest_rotation
from afpose_ros.messages import frame_name

RECTIFIED_WORD = "(rect|rectified|undist|undistort|undistorted)"
# REP 103's body frames have x forward. These are their names in URDFs and in drivers.
BODY_FRAME = re.compile(
    r"(^|[_/:])link\d*($|[_/:])|(color|colour|rgb|depth|infra\d?|(left|right)_camera)_frame$"
    r"|(^|/)(base_footprint|odom|map|world)$"
)
OPTICAL_FRAME = re.compile(r"optic|(^|_)opt($|_)")
FIRST_OF_A_PAIR, SECOND_OF_A_PAIR = {"left", "infra1", "ir1"}, {"right", "infra2", "ir2"}
ANY_CAMERA = {"camera", "cam", "stereo", "color", "rgb", "image", "raw", "rect", "compressed"}


@dataclass(frozen=True)
class CameraOptions:
    """What a user may say about a camera. With `rectified` unset, the topic's name decides."""

    calibration: str | None = None
    rectified: bool | None = None
    optical_frame: str | None = None


@dataclass(frozen=True, eq=False)
class Optics:
    """A camera, and its place in the frame that its poses are given in."""

    camera: Camera
    frame_id: str
    frame_from_camera: Pose


class CameraReader:
    """Finds the optics of the images on one topic."""

    def __init__(self, topic: str, options: CameraOptions) -> None:
        self._topic, self._optical_frame = topic, options.optical_frame
        self._rectified = is_rectified(topic) if options.rectified is None else options.rectified
        self.fixed: Camera | None = None
        if options.calibration:
            self.fixed = parse_camera(options.calibration, rectified=self._rectified)

    def frame_id(self, image: Any) -> str:
        return self._optical_frame or str(image.header.frame_id)

    def optics(self, image: Any, info: Any) -> Optics:
        """Return an image's optics, from its CameraInfo unless there is a calibration."""
        frame_id = self.frame_id(image)
        if not self._optical_frame:
            _check_optical(frame_id)
        if self.fixed is not None:
            return Optics(self.fixed, frame_id, Pose.identity())
        camera, place = camera_from_info(info, rectified=self._rectified), self._in_pair(info)
        ours, theirs = frame_name(image.header.frame_id), frame_name(info.header.frame_id)
        # The second camera of a pair may describe itself in the first one's frame.
        is_partner = place is not None and not self._is_own(theirs)
        if ours and theirs and theirs not in (ours, frame_name(frame_id)) and not is_partner:
            raise CameraError(
                f"the images on {self._topic} are in the frame {ours}, but their CameraInfo is "
                f"for {theirs}: it is another camera's. Choose the right CameraInfo topic, or "
                "give a calibration file"
            )
        if place is None or self._is_own(frame_id):
            place = Pose.identity()
        return Optics(camera, frame_id, place)

    def _in_pair(self, info: Any) -> Pose | None:
        """Return where the second camera of a stereo pair stands in the first one's frame."""
        projection, turn = _field(info, "p").reshape(3, 4), _field(info, "r").reshape(3, 3)
        if not np.isfinite(projection).all() or not projection[:2, 3].any():
            return None
        if not projection[0, 0] or not projection[1, 1]:
            return None
        shift = np.append(-projection[:2, 3] / projection.diagonal()[:2], 0)
        is_turned = not self._rectified and np.isfinite(turn).all() and turn.any()
        return Pose(nearest_rotation(turn) if is_turned else np.eye(3), shift)

    def _is_own(self, frame_id: str) -> bool:
        """Tell whether a frame is named after this second camera. By ROS's rule it is not."""
        words = _words(frame_id)
        own = _words(self._topic.removesuffix("/compressed").rpartition("/")[0].rpartition("/")[2])
        if words & FIRST_OF_A_PAIR:
            return False
        return bool(words & SECOND_OF_A_PAIR) or bool(own - ANY_CAMERA and own <= words)


def is_rectified(topic: str) -> bool:
    """Tell by image_pipeline's naming, as in `image_rect_color` or `rect/image`, if a topic is."""
    *folders, name = topic.lower().removesuffix("/compressed").split("/")
    if re.search(rf"(^|_){RECTIFIED_WORD}(_|$)", name):
        return True
    return any(re.fullmatch(rf"(\w+_)?{RECTIFIED_WORD}", folder) for folder in folders)


def camera_from_info(info: Any, *, rectified: bool = False) -> Camera:
    """Return the camera of the images that go with a CameraInfo, after its binning and cropping."""
    k, d, p = (_field(info, name) for name in "kdp")
    size = (int(info.width), int(info.height)) if info.width and info.height else None
    if rectified:
        camera = Camera.from_matrix(p.reshape(3, 4)[:, :3] if p[0] else k, size=size)
    else:
        camera = Camera.from_matrix(k, size=size)
        camera = replace(
            camera, lens=Lens.from_ros(info.distortion_model or "plumb_bob", d.tolist())
        )
    roi = info.roi
    if roi.width and roi.height:
        camera = camera.cropped(roi.x_offset, roi.y_offset, (int(roi.width), int(roi.height)))
    return camera.binned(info.binning_x, info.binning_y)


def info_topic_beside(image_topic: str) -> str:
    folder, slash, _ = re.sub("/compressed(Depth)?$", "", image_topic).rpartition("/")
    return f"{folder}{slash}camera_info"


def _check_optical(frame_id: str) -> None:
    if BODY_FRAME.search(frame_id.lower()) and not OPTICAL_FRAME.search(frame_id.lower()):
        raise CameraError(
            f"the images' frame_id, {frame_id}, is not an optical frame by its name, so a pose in "
            "it would be turned. Have the driver name the optical frame (z forward, x right), or "
            "name that with --optical-frame or the parameter optical_frame"
        )


def _field(info: Any, name: str) -> Array:
    # ROS 1 spells these in capitals.
    return np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
