"""What a camera's topics and headers mean. One rule serves the node, the commands and the bags."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError
from afpose_core.files.calibration import parse_calibration, stereo_pose
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_ros.messages import frame_name
from afpose_ros.parameters.groups import CameraParameters
from afpose_ros.stereo import FrameOwner, frame_owner, names_opposite_sides

RECTIFIED_WORD = "(rect|rectified|undist|undistort|undistorted)"
# REP 103's body frames have x forward. These are their names in URDFs and in drivers.
BODY_FRAME = re.compile(
    r"(^|[_/:])link\d*($|[_/:])|(color|colour|rgb|depth|infra\d?|(left|right)_camera)_frame$"
    r"|(^|/)(base_footprint|odom|map|world)$"
)
OPTICAL_FRAME = re.compile(r"optic|(^|_)opt($|_)")


@dataclass(frozen=True, eq=False)
class Optics:
    """A camera's intrinsics, and its pose in the frame that object poses are given in."""

    camera: Camera
    frame_id: str
    frame_from_camera: Pose


class CameraReader:
    """Finds the optics of the images on one topic."""

    def __init__(self, topic: str, options: CameraParameters) -> None:
        self._topic, self._optical_frame = topic, options.optical_frame
        self._rectified = is_rectified(topic) if options.rectified is None else options.rectified
        self.fixed: Camera | None = None
        self._fixed_in_pair: Pose | None = None
        if options.calibration:
            calibration = parse_calibration(options.calibration, rectified=self._rectified)
            self.fixed, self._fixed_in_pair = calibration

    def frame_id(self, image: Any) -> str:
        return self._optical_frame or str(image.header.frame_id)

    def optics(self, image: Any, info: Any) -> Optics:
        """Return an image's optics, from its CameraInfo unless there is a calibration."""
        frame_id = self.frame_id(image)
        if not self._optical_frame:
            _check_optical(frame_id)
        if self.fixed is not None:
            camera, in_pair = self.fixed, self._fixed_in_pair
        else:
            camera = camera_from_info(info, rectified=self._rectified)
            in_pair = stereo_pose(_field(info, "p"), _field(info, "r"), rectified=self._rectified)
            self._check_same_camera(image, info, in_pair)
        return Optics(camera, frame_id, self._frame_from_camera(frame_id, in_pair))

    def _check_same_camera(self, image: Any, info: Any, in_pair: Pose | None) -> None:
        ours, theirs = frame_name(image.header.frame_id), frame_name(info.header.frame_id)
        if not ours or theirs in ("", ours, frame_name(self.frame_id(image))):
            return
        # The second camera of a pair may describe itself in the first one's frame.
        if in_pair is None or self._owner(theirs, in_pair) is not FrameOwner.PARTNER:
            raise CameraError(
                f"the images on {self._topic} are in the frame {ours}, but their CameraInfo is "
                f"for {theirs}: it is another camera's. Choose the right CameraInfo topic, or "
                "give a calibration file"
            )

    def _frame_from_camera(self, frame_id: str, in_pair: Pose | None) -> Pose:
        """Return the stereo offset if `frame_id` is the other camera's, or else the identity."""
        if in_pair is not None:
            if (owner := self._owner(frame_id, in_pair)) is FrameOwner.PARTNER:
                return in_pair
            if owner is FrameOwner.UNKNOWN and frame_id and not self._optical_frame:
                raise CameraError(
                    f"the camera on {self._topic} has a stereo baseline of "
                    f"{1000 * np.linalg.norm(in_pair.translation):.0f} mm in P, and the names do "
                    f"not tell whether {frame_id} is its own frame or the other camera's. Name "
                    "this camera's own optical frame with --optical-frame or the parameter "
                    f"optical_frame: that is {frame_id} for a depthai camera. Or, for a right "
                    "camera in the left one's frame, use a topic such as right/image_raw"
                )
        elif self.fixed and not self._optical_frame and names_opposite_sides(self._topic, frame_id):
            raise CameraError(
                f"the images on {self._topic} are in the other stereo camera's frame, {frame_id}, "
                "and the calibration has no baseline. Give a file with the projection matrix, or "
                "name this camera's own frame with --optical-frame or the parameter optical_frame"
            )
        return Pose.identity()

    def _owner(self, frame_id: str, in_pair: Pose) -> FrameOwner:
        return frame_owner(self._topic, frame_id, float(in_pair.translation[0]))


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
