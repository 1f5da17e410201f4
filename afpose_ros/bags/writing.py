"""A dataset as an MCAP bag."""

from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from afpose_core.arrays import Array
from afpose_core.datasets import Dataset
from afpose_core.errors import DatasetError
from afpose_core.observation import registered_depth
from afpose_core.progress import progress_bar
from afpose_ros.message_builder import MessageBuilder
from afpose_ros.messages import SECOND, topic_names

IMAGE_TOPIC, INFO_TOPIC = "/camera/image_raw", "/camera/camera_info"
DEPTH_TOPIC, DEPTH_INFO_TOPIC = "/camera/depth/image_raw", "/camera/depth/camera_info"
# Version 9 stores QoS in a way that releases before Jazzy cannot read.
FORMAT_VERSION: Final = 8

TYPES = get_typestore(Stores.ROS2_JAZZY)


class BagMessageBuilder(MessageBuilder):
    """Builds the classes of `rosbags`, which need no ROS. Fields may also be given in order."""

    def message(self, kind: str, *values: Any, **fields: Any) -> Any:
        return TYPES.types[kind.replace("/", "/msg/")](*values, **fields)

    def raw_image(self, header: Any, pixels: Array, encoding: str) -> Any:
        (height, width), step = pixels.shape[:2], pixels[0].nbytes
        data = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).ravel().view(np.uint8)
        return self.message("sensor_msgs/Image", header, height, width, encoding, 0, step, data)


BUILDER = BagMessageBuilder()
message, header_message, info_message = BUILDER.message, BUILDER.header, BUILDER.camera_info
image_message, depth_message, pose_message = BUILDER.image, BUILDER.depth, BUILDER.pose_stamped


def write_bag(dataset: Dataset, path: Path, *, rate: float) -> list[str]:
    """Write each frame's CameraInfo, true poses, depth and image under one stamp. Return topics."""
    tokens = topic_names([known.name for known in dataset.objects.values()])
    connections: dict[str, Any] = {}
    with (
        Writer(path, version=FORMAT_VERSION, storage_plugin=StoragePlugin.MCAP) as writer,
        progress_bar("make-bag", total=len(dataset.frames)) as bar,
    ):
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
                camera = registered_depth(metres, frame.camera).camera
                messages[DEPTH_INFO_TOPIC] = info_message(header, camera)
                messages[DEPTH_TOPIC] = depth_message(header, metres)
            messages[IMAGE_TOPIC] = image_message(header, frame.read_image())
            for topic, one in messages.items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, one.__msgtype__, typestore=TYPES
                    )
                writer.write(connections[topic], stamp, TYPES.serialize_cdr(one, one.__msgtype__))
            bar.update()
    return list(connections)
