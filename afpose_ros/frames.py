"""From the messages that make up a frame to an observation, for the node and for bags alike."""

from dataclasses import dataclass, replace
from typing import Any

from afpose_core.arrays import image_size
from afpose_core.errors import AfposeError, CameraError, TransformError
from afpose_core.files.images import MAX_PIXELS
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation, registered_depth
from afpose_ros.cameras import CameraReader, Optics, camera_from_info, is_rectified
from afpose_ros.depth_encodings import decode_depth
from afpose_ros.encodings import decode_image
from afpose_ros.messages import SECOND, frame_name
from afpose_ros.transforms import Lookup

MAX_DEPTH_AGE = 90 * SECOND // 1000


@dataclass(frozen=True)
class DepthMessages:
    """A depth image on `topic`, its time in ns, and its CameraInfo if there is any."""

    topic: str
    image: Any
    time: int
    info: Any = None


@dataclass(frozen=True)
class FrameMessages:
    """An image of the camera `source` at a time in ns, and the messages that belong to it."""

    source: str
    reader: CameraReader
    image: Any
    time: int
    info: Any = None
    depth: DepthMessages | None = None


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """An observation, its optics, and, if its depth could not be used, why."""

    observation: Observation
    optics: Optics
    depth_fault: str = ""


def read_frame(
    frame: FrameMessages, tf: Lookup, *, fixed_frame: str = "", max_pixels: int = MAX_PIXELS
) -> DecodedFrame:
    """Decode and check a frame. A fault in its depth costs only the depth."""
    optics, fixed_from_camera = frame.reader.optics(frame.image, frame.info), None
    if fixed_frame:
        fixed_from_camera = fixed_from_frame(frame, tf, fixed_frame) @ optics.frame_from_camera
    image = decode_image(frame.image, max_pixels=max_pixels)
    observation = Observation.from_image(image, optics.camera, stamp=frame.time / SECOND)
    observation = replace(observation, source=frame.source, fixed_from_camera=fixed_from_camera)
    optics = replace(optics, camera=observation.camera)
    if frame.depth is None:
        return DecodedFrame(observation, optics)
    try:
        depth = _depth(frame, frame.depth, optics, tf)
    except AfposeError as error:
        return DecodedFrame(observation, optics, str(error))
    return DecodedFrame(replace(observation, depth=depth), optics)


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


def _depth(frame: FrameMessages, depth: DepthMessages, optics: Optics, tf: Lookup) -> DepthImage:
    metres, age = decode_depth(depth.image), abs(depth.time - frame.time) / SECOND
    own = frame_name(depth.image.header.frame_id)
    is_registered = own in (
        "",
        frame_name(frame.image.header.frame_id),
        frame_name(optics.frame_id),
    )
    if depth.info is None:
        if not is_registered:
            raise CameraError(f"it is in the frame {own}, and has no CameraInfo")
        return replace(registered_depth(metres, optics.camera), age=age)
    if own and frame_name(depth.info.header.frame_id) not in ("", own):
        raise CameraError(f"it is in the frame {own}, but its CameraInfo is another camera's")
    camera = camera_from_info(depth.info, rectified=is_rectified(depth.topic))
    colour_frame = frame_name(optics.frame_id)
    frame_from_depth = (
        Pose.identity() if is_registered else tf.lookup(colour_frame, own, frame.time)
    )
    if frame_from_depth is None:
        raise TransformError(f"TF has no transform from {optics.frame_id} to its frame, {own}")
    camera_from_depth = optics.frame_from_camera.inverse() @ frame_from_depth
    return DepthImage(metres, camera.for_size(image_size(metres)), camera_from_depth, age)
