"""The messages that the nodes publish."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from geometry_msgs import msg as geometry
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from afpose_core.arrays import Array
from afpose_core.drawing.overlay import EDGES
from afpose_core.geometry import Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER
from afpose_core.geometry.mesh import box_corners
from afpose_core.inference.detection import Detection
from afpose_core.models.manifest import ObjectRecord
from afpose_core.models.storage import SavedModel

BRIDGE = CvBridge()
BOX_COLOUR, MESH_COLOUR = (1.0, 0.86, 0.0, 1.0), (0.2, 0.8, 0.7, 0.8)
LABEL_COLOUR = (1.0, 1.0, 1.0, 1.0)
# Shapes go by themselves when the camera or the node stops.
SHAPE_SECONDS = 1


def image_message(header: Any, image: Array) -> Any:
    message = BRIDGE.cv2_to_imgmsg(image, "rgb8" if image.ndim == 3 else "mono8")
    message.header = header
    return message


def pose_message(pose: Pose) -> Any:
    return geometry.Pose(
        position=_filled(geometry.Point, "xyz", pose.translation),
        orientation=_filled(geometry.Quaternion, "xyzw", pose.as_quaternion_xyzw()),
    )


def covariance_message(detection: Detection) -> Any:
    """An unknown covariance is all zeros, as elsewhere in ROS."""
    values = np.zeros(36) if detection.covariance is None else detection.covariance.ravel()
    return geometry.PoseWithCovariance(pose=pose_message(detection.pose), covariance=values)


def transform_message(header: Any, child: str, pose: Pose) -> Any:
    transform = geometry.Transform(
        translation=_filled(geometry.Vector3, "xyz", pose.translation),
        rotation=pose_message(pose).orientation,
    )
    return geometry.TransformStamped(header=header, child_frame_id=child, transform=transform)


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
        size=_filled(geometry.Vector3, "xyz", np.ptp(record.bounds_m or np.zeros((2, 3)), axis=0)),
    )
    return vision.Detection3D(header=header, results=[result], bbox=box, id=name)


def rviz_shapes(header: Any, detections: Sequence[Detection], model: SavedModel) -> Any:
    """Replace all earlier shapes with each detection's box and label, and the model's mesh."""
    shapes = [Marker(header=header, action=Marker.DELETEALL)]
    for detection in detections:
        bounds = model.manifest.record(detection.object).bounds_m
        corners = box_corners(
            np.array(bounds or np.outer((-0.5, 0.5), np.full(3, UNKNOWN_DIAMETER)))
        )
        box = _shape(header, detection, "box", Marker.LINE_LIST, BOX_COLOUR)
        box.points = [
            _filled(geometry.Point, "xyz", corners[end]) for edge in EDGES for end in edge
        ]
        box.scale.x = float(np.ptp(corners, axis=0).max() / 60)
        label = _shape(header, detection, "label", Marker.TEXT_VIEW_FACING, LABEL_COLOUR)
        centre, side = detection.pose.apply(corners.mean(axis=0)), np.ptp(corners, axis=0).max()
        label.pose, label.scale.z = pose_message(Pose(np.eye(3), centre)), float(side / 4)
        # RViz draws a space far too wide.
        label.text = detection.label.replace(" ", "\n")
        shapes += [box, label]
        if (path := model.mesh_path(detection.object)).is_file():
            mesh = _shape(header, detection, "mesh", Marker.MESH_RESOURCE, MESH_COLOUR)
            mesh.mesh_resource = path.resolve().as_uri()
            mesh.scale = _filled(geometry.Vector3, "xyz", np.ones(3))
            shapes.append(mesh)
    return MarkerArray(markers=shapes)


def _shape(header: Any, detection: Detection, part: str, kind: int, colour: Sequence[float]) -> Any:
    shape = Marker(header=header, ns=f"{detection.object}/{part}", id=detection.instance, type=kind)
    shape.pose, shape.color = pose_message(detection.pose), _filled(ColorRGBA, "rgba", colour)
    shape.lifetime.sec = SHAPE_SECONDS
    return shape


def _filled(kind: type, fields: str, values: Any) -> Any:
    return kind(**{field: float(value) for field, value in zip(fields, values, strict=True)})
