"""What a camera's topics and headers mean. One rule serves the node, the commands and the bags."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError
from afpose_core.files.calibration import (
    Calibration,
    calibration_file,
    parse_calibration,
    stereo_pose,
    uses_projection,
)
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_ros.bags.paths import is_bag
from afpose_ros.messages import frame_name
from afpose_ros.parameters.groups import CameraParameters
from afpose_ros.stereo import FrameOwner, frame_owner, names_opposite_sides

SAME_CAMERA_PIXELS = 0.2
RECTIFIED_WORD = "(rect|rectified|undist|undistort|undistorted)"
# REP 103's body frames have x forward. These are their names in URDFs and in drivers.
BODY_FRAME = re.compile(
    r"(^|[_/:])link\d*($|[_/:])|(color|colour|rgb|depth|infra\d?|(left|right)_camera)_frame$"
    r"|(^|/)(base_footprint|odom|map|world)$"
)
# Azure Kinect's driver calls its colour camera's optical frame a link.
OPTICAL_FRAME = re.compile(r"optic|(^|_)opt($|_)|rgb_camera_link$")


@dataclass(frozen=True, eq=False)
class Optics:
    """A camera's intrinsics, and its pose in the frame that object poses are given in."""

    camera: Camera
    frame_id: str
    frame_from_camera: Pose


class CameraReader:
    """Finds the optics of the images on one topic."""

    def __init__(self, topic: str, options: CameraParameters) -> None:
        self.topic, self.optical_frame = topic, options.optical_frame
        self._rectified = is_rectified(topic) if options.rectified is None else options.rectified
        self._calibration = None
        if options.calibration:
            self._calibration = read_calibration(options.calibration, rectified=self._rectified)
        self.fixed = self._calibration.camera if self._calibration else None
        self.depth_camera = (
            read_depth_camera(options.depth_camera) if options.depth_camera else None
        )
        self.depth_unit = options.depth_unit
        self._recovered: Camera | None = None

    def frame_id(self, image: Any) -> str:
        return self.optical_frame or str(image.header.frame_id)

    def optics(self, image: Any, info: Any) -> Optics:
        """Return an image's optics, from its CameraInfo unless there is a calibration."""
        frame_id = self.frame_id(image)
        if not self.optical_frame:
            _check_optical(frame_id)
        if self._calibration is None and info is None:
            raise CameraError(f"the images on {self.topic} have no CameraInfo")
        found = self._calibration or calibration_from_info(
            info, rectified=self._rectified, image=image
        )
        if self._calibration is None:
            self._check_same_camera(image, info, found.partner_from_camera)
        place = self._frame_from_camera(frame_id, found.partner_from_camera)
        return Optics(found.camera, frame_id, place)

    def steadied(self, camera: Camera) -> Camera:
        """Return the camera of the last point cloud, if this cloud's differs only by noise.

        Much that is slow to compute is kept for each camera.
        """
        if (last := self._recovered) and last.size == camera.size:
            pixels = np.mgrid[0:1:3j, 0:1:3j].reshape(2, -1).T * camera.known_size
            if abs(last.project(camera.unproject(pixels)) - pixels).max() < SAME_CAMERA_PIXELS:
                return last
        self._recovered = camera
        return camera

    def _check_same_camera(self, image: Any, info: Any, in_pair: Pose | None) -> None:
        ours, theirs = frame_name(image.header.frame_id), frame_name(info.header.frame_id)
        if not ours or theirs in ("", ours, frame_name(self.frame_id(image))):
            return
        # The second camera of a pair may describe itself in the first one's frame.
        if in_pair is None or self._owner(theirs, in_pair) is not FrameOwner.PARTNER:
            raise CameraError(
                f"the images on {self.topic} are in the frame {ours}, but their CameraInfo is "
                f"for {theirs}: it is another camera's. Choose the right CameraInfo topic, or "
                "give a calibration file"
            )

    def _frame_from_camera(self, frame_id: str, in_pair: Pose | None) -> Pose:
        """Return the stereo offset if `frame_id` is the other camera's, or else the identity."""
        if in_pair is not None:
            if (owner := self._owner(frame_id, in_pair)) is FrameOwner.PARTNER:
                return in_pair
            if owner is FrameOwner.UNKNOWN and frame_id and not self.optical_frame:
                raise CameraError(
                    f"the camera on {self.topic} has a stereo baseline of "
                    f"{1000 * np.linalg.norm(in_pair.translation):.0f} mm in P, and the names do "
                    f"not tell whether {frame_id} is its own frame or the other camera's. Name "
                    "this camera's own optical frame with --optical-frame or the parameter "
                    f"optical_frame: that is {frame_id} for a depthai camera. Or, for a right "
                    "camera in the left one's frame, use a topic such as right/image_raw"
                )
        elif self.fixed and not self.optical_frame and names_opposite_sides(self.topic, frame_id):
            raise CameraError(
                f"the images on {self.topic} are in the other stereo camera's frame, {frame_id}, "
                "and the calibration has no baseline. Give a file with the projection matrix, or "
                "name this camera's own frame with --optical-frame or the parameter optical_frame"
            )
        return Pose.identity()

    def _owner(self, frame_id: str, in_pair: Pose) -> FrameOwner:
        return frame_owner(self.topic, frame_id, float(in_pair.translation[0]))


def is_rectified(topic: str) -> bool:
    """Tell by image_pipeline's naming, as in `image_rect_color` or `rect/image`, if a topic is."""
    *folders, name = topic.lower().removesuffix("/compressed").split("/")
    if re.search(rf"(^|_){RECTIFIED_WORD}(_|$)", name):
        return True
    return any(re.fullmatch(rf"(\w+_)?{RECTIFIED_WORD}", folder) for folder in folders)


def read_calibration(text: str, *, rectified: bool = False) -> Calibration:
    """Read what `--camera` takes: numbers, a calibration file, or a bag."""
    if (source := calibration_file(text)) and is_bag(source[0]):
        from afpose_ros.bags.calibration import recorded_calibration

        return recorded_calibration(*source, rectified=rectified)
    return parse_calibration(text, rectified=rectified)


def read_depth_camera(text: str) -> Calibration:
    """Read what `--depth-camera` takes: numbers, a calibration file, or a bag."""
    if (source := calibration_file(text)) and is_bag(source[0]):
        from afpose_ros.bags.calibration import recorded_depth_camera

        return recorded_depth_camera(*source)
    return parse_calibration(text)


def calibration_from_info(info: Any, *, rectified: bool, image: Any = None) -> Calibration:
    in_pair = stereo_pose(_field(info, "p"), _field(info, "r"), rectified=rectified)
    return Calibration(camera_from_info(info, rectified=rectified, image=image), in_pair)


def camera_from_info(info: Any, *, rectified: bool = False, image: Any = None) -> Camera:
    """Return the camera of the images that go with a CameraInfo, after its binning and cropping.

    Ensenso's `roi` is where it seeks depth, so a `roi` does not crop an `image` that is whole.
    """
    k, d, p = (_field(info, name) for name in "kdp")
    size = (int(info.width), int(info.height)) if info.width and info.height else None
    if uses_projection(k, p, rectified=rectified):
        camera = Camera.from_matrix(p.reshape(3, 4)[:, :3], size=size)
    elif rectified:
        camera = Camera.from_matrix(k, size=size)
    else:
        camera = Camera.from_matrix(k, size=size)
        camera = replace(
            camera, lens=Lens.from_ros(info.distortion_model or "plumb_bob", d.tolist())
        )
    roi = info.roi
    is_whole = (getattr(image, "width", 0), getattr(image, "height", 0)) == size
    if roi.width and roi.height and not is_whole:
        camera = camera.cropped(roi.x_offset, roi.y_offset, (int(roi.width), int(roi.height)))
    return camera.binned(info.binning_x, info.binning_y)


def _check_optical(frame_id: str) -> None:
    if BODY_FRAME.search(frame_id.lower()) and not OPTICAL_FRAME.search(frame_id.lower()):
        raise CameraError(
            f"the images' frame_id, {frame_id}, is not an optical frame by its name, so a pose in "
            "it would be rotated. Have the driver name the optical frame (z forward, x right), or "
            "name that with --optical-frame or the parameter optical_frame"
        )


def _field(info: Any, name: str) -> Array:
    # ROS 1 spells these in capitals.
    return np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)
