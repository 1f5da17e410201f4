"""The messages that the nodes publish."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from geometry_msgs import msg as geometry
from visualization_msgs.msg import Marker, MarkerArray

from afpose_core.arrays import Array
from afpose_core.drawing.overlay import EDGES
from afpose_core.geometry import Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER
from afpose_core.geometry.mesh import box_corners
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import ObjectRecord
from afpose_core.models.storage import SavedModel
from afpose_ros.message_builder import MessageBuilder

BRIDGE = CvBridge()
BOX_COLOUR, MESH_COLOUR = (1.0, 0.86, 0.0, 1.0), (0.2, 0.8, 0.7, 0.8)
LABEL_COLOUR = (1.0, 1.0, 1.0, 1.0)
# RViz markers expire, so that none stays behind when the camera or the node stops.
MARKER_SECONDS = 1


class RclpyMessageBuilder(MessageBuilder):
    def message(self, kind: str, **fields: Any) -> Any:
        return _message_class(kind)(**fields)

    def raw_image(self, header: Any, pixels: Array, encoding: str) -> Any:
        message = BRIDGE.cv2_to_imgmsg(pixels)
        message.header, message.encoding = header, encoding
        return message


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


def rviz_markers(header: Any, detections: Sequence[Detection], model: SavedModel) -> Any:
    """Replace all earlier RViz markers with each detection's box, label and mesh."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for detection in detections:
        bounds = model.manifest.record(detection.object).bounds_m
        corners = box_corners(
            np.array(bounds or np.outer((-0.5, 0.5), np.full(3, UNKNOWN_DIAMETER)))
        )
        box = _marker(header, detection, "box", Marker.LINE_LIST, BOX_COLOUR)
        box.points = [BUILDER.point(corners[end]) for edge in EDGES for end in edge]
        box.scale.x = float(np.ptp(corners, axis=0).max() / 60)
        label = _marker(header, detection, "label", Marker.TEXT_VIEW_FACING, LABEL_COLOUR)
        centre, side = detection.pose.apply(corners.mean(axis=0)), np.ptp(corners, axis=0).max()
        label.pose, label.scale.z = pose_message(Pose(np.eye(3), centre)), float(side / 4)
        # RViz draws a space far too wide.
        label.text = detection.label.replace(" ", "\n")
        markers += [box, label]
        if (path := model.mesh_path(detection.object)).is_file():
            mesh = _marker(header, detection, "mesh", Marker.MESH_RESOURCE, MESH_COLOUR)
            mesh.mesh_resource = path.resolve().as_uri()
            mesh.scale = BUILDER.vector(np.ones(3))
            markers.append(mesh)
    return MarkerArray(markers=markers)


def _marker(
    header: Any, detection: Detection, part: str, kind: int, colour: Sequence[float]
) -> Any:
    marker = Marker(
        header=header, ns=f"{detection.object}/{part}", id=detection.instance, type=kind
    )
    marker.pose = pose_message(detection.pose)
    marker.color = BUILDER.numbers("std_msgs/ColorRGBA", "rgba", colour)
    marker.lifetime.sec = MARKER_SECONDS
    return marker
