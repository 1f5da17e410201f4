"""From the messages that make up a frame to an observation, for the node and for bags alike."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from afpose_core.arrays import Image, image_size
from afpose_core.errors import AfposeError, CameraError, TransformError
from afpose_core.files.images import MAX_PIXELS, check_size
from afpose_core.geometry import Pose
from afpose_core.geometry.cloud_images import cloud_image
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation, registered_depth
from afpose_ros.cameras import (
    CameraReader,
    Optics,
    calibration_from_info,
    camera_from_info,
    is_rectified,
)
from afpose_ros.depth_encodings import decode_depth, decode_intensity
from afpose_ros.encodings import decode_image, is_depth
from afpose_ros.image_kinds import ImageKind, image_kind
from afpose_ros.messages import SECOND, frame_name
from afpose_ros.point_clouds import decode_cloud, is_cloud
from afpose_ros.transforms import Lookup

MAX_DEPTH_AGE = 90 * SECOND // 1000


@dataclass(frozen=True)
class DepthMessages:
    """A depth image or a point cloud on `topic`, its time in ns, and its CameraInfo if it has one.

    `unit` is the metres in one of its units, if its recording says.
    """

    topic: str
    image: Any
    time: int
    info: Any = None
    unit: float | None = None


@dataclass(frozen=True)
class FrameMessages:
    """An image of the camera `source` at a time in ns, and the messages that belong to it.

    Without a picture, `image` is the depth image or the point cloud, and so is `depth.image`.
    """

    source: str
    reader: CameraReader
    image: Any
    time: int
    info: Any = None
    depth: DepthMessages | None = None

    @classmethod
    def from_depth(cls, source: str, reader: CameraReader, depth: DepthMessages) -> Self:
        """Describe a frame that has no image beside its depth or its point cloud."""
        return cls(source, reader, depth.image, depth.time, depth.info, depth)


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """An observation, its optics, and, if its depth could not be used, why."""

    observation: Observation
    optics: Optics
    depth_fault: str = ""


def read_frame(
    frame: FrameMessages, tf: Lookup, *, fixed_frame: str = "", max_pixels: int = MAX_PIXELS
) -> DecodedFrame:
    """Decode and check a frame. Beside a picture, a fault in its depth costs only the depth."""
    fixed = fixed_from_frame(frame, tf, fixed_frame) if fixed_frame else None
    depth, fault = frame.depth, ""
    if depth and is_cloud(frame.image):
        observation, optics = _from_cloud(frame, depth, tf, max_pixels)
    elif depth and depth.image is frame.image:
        observation, optics = _from_depth(frame, depth, max_pixels)
    else:
        optics = frame.reader.optics(frame.image, frame.info)
        observation = Observation.from_image(_picture(frame, max_pixels), optics.camera)
        optics = replace(optics, camera=observation.camera)
        try:
            beside = _depth_beside(frame, depth, optics, tf, max_pixels) if depth else None
            observation = replace(observation, depth=beside)
        except AfposeError as error:
            fault = str(error)
    observation = replace(
        observation,
        stamp=frame.time / SECOND,
        source=frame.source,
        fixed_from_camera=fixed and fixed @ optics.frame_from_camera,
    )
    return DecodedFrame(observation, optics, fault)


def frame_optics(frame: FrameMessages, tf: Lookup) -> Optics:
    """Return a frame's optics. Only a point cloud need be decoded for that."""
    if is_cloud(frame.image):
        return read_frame(frame, tf).optics
    return frame.reader.optics(frame.image, frame.info)


def fixed_from_frame(frame: FrameMessages, tf: Lookup, fixed_frame: str) -> Pose:
    if not (frame_id := frame.reader.frame_id(frame.image)):
        raise TransformError(
            f"the images have no frame_id, so TF cannot place them in {fixed_frame}"
        )
    if (pose := tf.lookup(frame_name(fixed_frame), frame_name(frame_id), frame.time)) is None:
        raise TransformError(
            f"TF has no transform from {fixed_frame} to {frame_id} at the image's stamp"
        )
    return pose


def depth_extrinsics(
    frame: FrameMessages, depth: DepthMessages, optics: Optics, tf: Lookup
) -> Pose:
    """Return `colour_from_depth` for a depth image that has its own CameraInfo."""
    own = frame_name(depth.image.header.frame_id)
    if own and frame_name(depth.info.header.frame_id) not in ("", own):
        raise CameraError(f"it is in the frame {own}, but its CameraInfo is another camera's")
    # Depth with its picture's stereo baseline was taken by the same camera of the pair.
    baseline = calibration_from_info(depth.info, rectified=True).partner_from_camera
    place = optics.frame_from_camera
    is_beside = baseline and np.allclose(baseline.translation, place.translation, atol=1e-4)
    if is_beside and _shares_frame(frame, depth, optics):
        return Pose.identity()
    return place.inverse() @ _frame_from_depth(frame, depth, optics, tf)


def _picture(frame: FrameMessages, max_pixels: int) -> Image:
    image, topic = frame.image, frame.reader.topic
    if is_depth(image):
        has_other_depth = frame.depth is not None and "depth" not in topic.lower()
        if has_other_depth or image_kind(topic, image) is ImageKind.PICTURE:
            check_size(image_size(picture := decode_intensity(image)), "the image", max_pixels)
            return picture
    return decode_image(image, max_pixels=max_pixels)


def _from_depth(
    frame: FrameMessages, depth: DepthMessages, max_pixels: int
) -> tuple[Observation, Optics]:
    optics = frame.reader.optics(frame.image, frame.info)
    metres, unit = decode_depth(depth.image, unit=frame.reader.depth_unit or depth.unit)
    check_size(size := image_size(metres), "the depth image", max_pixels)
    optics = replace(optics, camera=optics.camera.for_size(size))
    return Observation.from_depth(DepthImage(metres, optics.camera, unit=unit)), optics


def _from_cloud(
    frame: FrameMessages, depth: DepthMessages, tf: Lookup, max_points: int
) -> tuple[Observation, Optics]:
    """Poses are given in the cloud's frame, or else in the optical frame that the user names."""
    cloud, unit = decode_cloud(depth.image, unit=frame.reader.depth_unit, max_points=max_points)
    frame_id, own = frame.reader.frame_id(frame.image), frame_name(frame.image.header.frame_id)
    cloud_from_frame = Pose.identity()
    if own not in ("", frame_name(frame_id)):
        cloud_from_frame = _lookup(tf, own, frame_name(frame_id), frame.time)
    seen = cloud_image(cloud, cloud_from_frame if frame.reader.optical_frame else None)
    camera = frame.reader.steadied(seen.camera)
    observation = Observation.from_depth(DepthImage(seen.metres, camera, unit=unit))
    if seen.colours is not None:
        observation = replace(observation, image=seen.colours)
    frame_from_camera = cloud_from_frame.inverse() @ seen.cloud_from_camera
    return observation, Optics(camera, frame_id, frame_from_camera)


def _depth_beside(
    frame: FrameMessages, depth: DepthMessages, optics: Optics, tf: Lookup, max_points: int
) -> DepthImage:
    reader, age = frame.reader, abs(depth.time - frame.time) / SECOND
    if is_cloud(depth.image):
        place = optics.frame_from_camera.inverse() @ _frame_from_depth(frame, depth, optics, tf)
        cloud, unit = decode_cloud(depth.image, unit=reader.depth_unit, max_points=max_points)
        seen = cloud_image(replace(cloud, colours=None), place.inverse(), optics.camera)
        camera = reader.steadied(seen.camera)
        return DepthImage(seen.metres, camera, place @ seen.cloud_from_camera, age, unit)
    metres, unit = decode_depth(depth.image, unit=reader.depth_unit or depth.unit)
    if reader.depth_camera:
        camera, place = reader.depth_camera.camera, reader.depth_camera.place()
    elif depth.info is not None:
        camera = camera_from_info(
            depth.info, rectified=is_rectified(depth.topic), image=depth.image
        )
        place = depth_extrinsics(frame, depth, optics, tf)
    elif _shares_frame(frame, depth, optics):
        return replace(registered_depth(metres, optics.camera), age=age, unit=unit)
    else:
        own = frame_name(depth.image.header.frame_id)
        raise CameraError(f"it is in the frame {own}, and has no CameraInfo")
    return DepthImage(metres, camera.for_size(image_size(metres)), place, age, unit)


def _shares_frame(frame: FrameMessages, depth: DepthMessages, optics: Optics) -> bool:
    names = "", frame_name(frame.image.header.frame_id), frame_name(optics.frame_id)
    return frame_name(depth.image.header.frame_id) in names


def _frame_from_depth(
    frame: FrameMessages, depth: DepthMessages, optics: Optics, tf: Lookup
) -> Pose:
    own, colour = frame_name(depth.image.header.frame_id), frame_name(optics.frame_id)
    # `optical_frame` corrects an image's header, but a cloud's points are in the frame it names.
    if own in ("", colour) if is_cloud(depth.image) else _shares_frame(frame, depth, optics):
        return Pose.identity()
    return _lookup(tf, colour, own, frame.time)


def _lookup(tf: Lookup, target: str, source: str, time: int) -> Pose:
    if (pose := tf.lookup(target, source, time)) is None:
        raise TransformError(f"TF has no transform from {target} to {source}")
    return pose
