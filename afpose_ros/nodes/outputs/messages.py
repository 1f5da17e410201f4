"""The messages that the nodes publish."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from geometry_msgs import msg as geometry

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import ObjectRecord
from afpose_ros.message_builder import MessageBuilder


class RclpyMessageBuilder(MessageBuilder):
    def message(self, kind: str, **fields: Any) -> Any:
        return _message_class(kind)(**fields)

    def uint8_array(self, values: Array) -> Any:
        # rclpy takes this type as it is, and checks any other one value by value.
        packed = array.array("B")
        packed.frombytes(values.data)
        return packed


@cache
def _message_class(kind: str) -> Any:
    package, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


BUILDER = RclpyMessageBuilder()
image_message, pose_message = BUILDER.image, BUILDER.pose
transform_message = BUILDER.transform_stamped


def covariance_message(detection: Detection) -> Any:
    """An unknown covariance is all zeros, as elsewhere in ROS."""
    values = np.zeros(36) if detection.covariance is None else detection.covariance.ravel()
    return geometry.PoseWithCovariance(pose=pose_message(detection.pose), covariance=values)


def detection_message(
    vision: Any, header: Any, detection: Detection, record: ObjectRecord, name: str
) -> Any:
    """Build a `Detection3D`, given the module `vision_msgs.msg`."""
    hypothesis = vision.ObjectHypothesis(class_id=detection.object, score=detection.score)
    result = vision.ObjectHypothesisWithPose(
        hypothesis=hypothesis, pose=covariance_message(detection)
    )
    box = vision.BoundingBox3D(
        center=pose_message(Pose(detection.pose.rotation, detection.pose.apply(record.centre))),
        size=BUILDER.vector(np.ptp(record.bounds_m or np.zeros((2, 3)), axis=0)),
    )
    return vision.Detection3D(header=header, results=[result], bbox=box, id=name)
