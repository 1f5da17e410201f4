"""A dataset as an MCAP bag."""

from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Dataset
from afpose_core.errors import DatasetError
from afpose_core.files.images import as_millimetres
from afpose_core.geometry import Camera, Pose
from afpose_core.observation import registered_depth
from afpose_core.progress import progress_bar
from afpose_ros.messages import SECOND, topic_names

IMAGE_TOPIC, INFO_TOPIC = "/camera/image_raw", "/camera/camera_info"
DEPTH_TOPIC, DEPTH_INFO_TOPIC = "/camera/depth/image_raw", "/camera/depth/camera_info"
CAMERA_FRAME = "camera_optical_frame"
# Version 9 stores QoS in a way that releases before Jazzy cannot read.
FORMAT_VERSION: Final = 8

TYPES = get_typestore(Stores.ROS2_JAZZY)


def message(kind: str, *fields: Any) -> Any:
    """Build a message such as `geometry_msgs/Point` from its fields in order."""
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def header_message(stamp: int, frame: str = CAMERA_FRAME) -> Any:
    return message(
        "std_msgs/Header", message("builtin_interfaces/Time", *divmod(stamp, SECOND)), frame
    )


def image_message(header: Any, image: Image) -> Any:
    height, width = image.shape[:2]
    return message("sensor_msgs/Image", header, height, width, "rgb8", 0, width * 3, image.ravel())


def depth_message(header: Any, metres: Array) -> Any:
    height, width = metres.shape
    data = as_millimetres(metres).astype("<u2").view(np.uint8).ravel()
    return message("sensor_msgs/Image", header, height, width, "16UC1", 0, width * 2, data)


def info_message(header: Any, camera: Camera) -> Any:
    width, height = camera.known_size
    lens = camera.lens.model, np.array(camera.lens.coefficients, float)
    matrices = camera.as_matrix(), np.eye(3), np.column_stack([camera.as_matrix(), np.zeros(3)])
    roi = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    fields = header, height, width, *lens, *(matrix.ravel() for matrix in matrices), 0, 0, roi
    return message("sensor_msgs/CameraInfo", *fields)


def pose_message(header: Any, pose: Pose) -> Any:
    position = message("geometry_msgs/Point", *pose.translation)
    orientation = message("geometry_msgs/Quaternion", *pose.as_quaternion_xyzw())
    return message(
        "geometry_msgs/PoseStamped", header, message("geometry_msgs/Pose", position, orientation)
    )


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
