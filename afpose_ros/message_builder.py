"""Building standard messages, once for both rclpy's classes and those of a bag."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.files.images import as_millimetres
from afpose_core.geometry import Camera, Pose
from afpose_ros.messages import SECOND

CAMERA_FRAME = "camera_optical_frame"


class MessageBuilder(ABC):
    """A subclass supplies the message classes, and packs bytes as those classes hold them."""

    @abstractmethod
    def message(self, kind: str, **fields: Any) -> Any:
        """Build a message such as `geometry_msgs/Point` from all of its fields."""

    @abstractmethod
    def uint8_array(self, values: Array) -> Any:
        """Turn a flat array of bytes into the value of a `uint8[]` field."""

    def header(self, stamp: int, frame: str = CAMERA_FRAME) -> Any:
        seconds, nanoseconds = divmod(stamp, SECOND)
        time = self.message("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
        return self.message("std_msgs/Header", stamp=time, frame_id=frame)

    def numbers(self, kind: str, names: str, values: Any) -> Any:
        """Build a message of floats whose fields have one-letter names, such as `xyz`."""
        return self.message(kind, **dict(zip(names, map(float, values), strict=True)))

    def point(self, xyz: Any) -> Any:
        return self.numbers("geometry_msgs/Point", "xyz", xyz)

    def vector(self, xyz: Any) -> Any:
        return self.numbers("geometry_msgs/Vector3", "xyz", xyz)

    def quaternion(self, pose: Pose) -> Any:
        return self.numbers("geometry_msgs/Quaternion", "xyzw", pose.as_quaternion_xyzw())

    def pose(self, pose: Pose) -> Any:
        position, orientation = self.point(pose.translation), self.quaternion(pose)
        return self.message("geometry_msgs/Pose", position=position, orientation=orientation)

    def pose_stamped(self, header: Any, pose: Pose) -> Any:
        return self.message("geometry_msgs/PoseStamped", header=header, pose=self.pose(pose))

    def transform_stamped(self, header: Any, child: str, pose: Pose) -> Any:
        transform = self.message(
            "geometry_msgs/Transform",
            translation=self.vector(pose.translation),
            rotation=self.quaternion(pose),
        )
        fields = {"header": header, "child_frame_id": child, "transform": transform}
        return self.message("geometry_msgs/TransformStamped", **fields)

    def raw_image(self, header: Any, pixels: Array, encoding: str) -> Any:
        """Build a `sensor_msgs/Image` from pixels that are already in an encoding."""
        little_endian = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
        return self.message(
            "sensor_msgs/Image",
            header=header,
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding=encoding,
            is_bigendian=0,
            step=pixels[0].nbytes,
            data=self.uint8_array(little_endian.ravel().view(np.uint8)),
        )

    def image(self, header: Any, image: Array) -> Any:
        return self.raw_image(header, image, "rgb8" if image.ndim == 3 else "mono8")

    def depth(self, header: Any, metres: Array) -> Any:
        return self.raw_image(header, as_millimetres(metres), "16UC1")

    def camera_info(self, header: Any, camera: Camera) -> Any:
        whole_image = {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False}
        return self.message(
            "sensor_msgs/CameraInfo",
            header=header,
            width=camera.known_size[0],
            height=camera.known_size[1],
            distortion_model=camera.lens.model,
            d=np.array(camera.lens.coefficients, float),
            k=camera.as_matrix().ravel(),
            r=np.eye(3).ravel(),
            p=np.column_stack([camera.as_matrix(), np.zeros(3)]).ravel(),
            binning_x=0,
            binning_y=0,
            roi=self.message("sensor_msgs/RegionOfInterest", **whole_image),
        )
