"""A dataset, or a capture's image files, as an MCAP bag."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from afpose_core.arrays import Array
from afpose_core.captures import Capture
from afpose_core.datasets import Dataset
from afpose_core.errors import DatasetError
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.images import as_millimetres
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import registered_depth
from afpose_core.progress import progress_bar
from afpose_ros.message_builder import CAMERA_FRAME, MessageBuilder
from afpose_ros.messages import SECOND, topic_names

IMAGE_TOPIC, INFO_TOPIC = "/camera/image_raw", "/camera/camera_info"
DEPTH_TOPIC, DEPTH_INFO_TOPIC = "/camera/depth/image_raw", "/camera/depth/camera_info"
STATIC_TF_TOPIC, DEPTH_FRAME = "/tf_static", "camera_depth_optical_frame"
NO_LIMIT = QosTime(0, 0)
LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=NO_LIMIT,
    lifespan=NO_LIMIT,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=NO_LIMIT,
    avoid_ros_namespace_conventions=False,
)
# Version 9 stores QoS in a way that releases before Jazzy cannot read.
FORMAT_VERSION: Final = 8

TYPES = get_typestore(Stores.ROS2_JAZZY)

Messages = tuple[int, dict[str, Any]]
"""A frame's stamp in ns, and its message on each topic."""


class BagMessageBuilder(MessageBuilder):
    """Builds the classes of `rosbags`, which need no ROS. Fields may also be given in order."""

    def message(self, kind: str, *values: Any, **fields: Any) -> Any:
        return TYPES.types[kind.replace("/", "/msg/")](*values, **fields)

    def uint8_array(self, values: Array) -> Any:
        return values


BUILDER = BagMessageBuilder()
message, header_message, info_message = BUILDER.message, BUILDER.header, BUILDER.camera_info
image_message, depth_message, pose_message = BUILDER.image, BUILDER.depth, BUILDER.pose_stamped


def dataset_messages(dataset: Dataset, rate: float) -> Iterator[Messages]:
    """Yield each frame's CameraInfo, true poses, depth and image."""
    tokens = topic_names([known.name for known in dataset.objects.values()])
    for index, frame in enumerate(dataset.frames):
        header = header_message(stamp := SECOND + round(index * SECOND / rate))
        messages = {INFO_TOPIC: info_message(header, frame.camera)}
        for instance in frame.instances:
            topic = f"/truth/{tokens[dataset.objects[instance.object_id].name]}"
            if topic in messages:
                raise DatasetError(
                    f"{frame.label_path}, frame {frame.number}: a pose topic cannot hold "
                    "several instances of one object"
                )
            messages[topic] = pose_message(header, instance.pose)
        if (metres := frame.read_depth()) is not None:
            messages |= _depth_messages(stamp, registered_depth(metres, frame.camera))
        yield stamp, messages | {IMAGE_TOPIC: image_message(header, frame.read_image())}


def capture_messages(capture: Capture, rate: float) -> Iterator[Messages]:
    """Yield each frame's messages. Depth from another camera is placed by a static transform."""
    is_placed = False
    for files, seen in capture.observations(rate):
        header = header_message(stamp := SECOND + round(seen.stamp * SECOND))
        messages = _depth_messages(stamp, seen.depth) if seen.depth else {}
        if seen.depth and _frame_of(seen.depth) == DEPTH_FRAME and not is_placed:
            link = BUILDER.transform_stamped(header, DEPTH_FRAME, seen.depth.colour_from_depth)
            messages = {STATIC_TF_TOPIC: message("tf2_msgs/TFMessage", [link])} | messages
            is_placed = True
        if files.image:
            messages[INFO_TOPIC] = info_message(header, seen.camera)
            messages[IMAGE_TOPIC] = image_message(header, seen.image)
        yield stamp, messages


def write_bag(path: Path, frames: Iterable[Messages], total: int) -> list[str]:
    """Write each frame's messages under its stamp, and return the topics."""
    connections: dict[str, Any] = {}
    with (
        Writer(path, version=FORMAT_VERSION, storage_plugin=StoragePlugin.MCAP) as writer,
        progress_bar("make-bag", total=total) as bar,
    ):
        for stamp, messages in frames:
            for topic, one in messages.items():
                if topic not in connections:
                    qos = [LATCHED] if topic == STATIC_TF_TOPIC else []
                    connections[topic] = writer.add_connection(
                        topic, one.__msgtype__, typestore=TYPES, offered_qos_profiles=qos
                    )
                writer.write(connections[topic], stamp, TYPES.serialize_cdr(one, one.__msgtype__))
            bar.update()
    return list(connections)


def _frame_of(depth: DepthImage) -> str:
    is_registered = np.allclose(depth.colour_from_depth.as_matrix(), np.eye(4))
    return CAMERA_FRAME if is_registered else DEPTH_FRAME


def _depth_messages(stamp: int, depth: DepthImage) -> dict[str, Any]:
    """Depth is written as whole millimetres if that loses nothing, and else as floats."""
    header = header_message(stamp, _frame_of(depth))
    metres = np.where(np.isfinite(depth.metres), depth.metres, np.float32(0))
    if np.allclose(as_millimetres(metres) * MILLIMETRE, metres, rtol=0, atol=1e-5):
        image = depth_message(header, metres)
    else:
        image = BUILDER.raw_image(header, np.where(metres > 0, metres, np.float32("nan")), "32FC1")
    return {DEPTH_INFO_TOPIC: info_message(header, depth.camera), DEPTH_TOPIC: image}
