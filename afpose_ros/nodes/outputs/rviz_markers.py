"""What RViz draws for a frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from afpose_core.arrays import Array
from afpose_core.drawing.overlay import EDGES
from afpose_core.geometry import Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER
from afpose_core.geometry.mesh import box_corners
from afpose_core.inference.detection import Detection
from afpose_core.models.storage import SavedModel
from afpose_ros.nodes.outputs.messages import BUILDER
from afpose_ros.streaming import Result

BOX_COLOUR, MESH_COLOUR = (1.0, 0.86, 0.0, 1.0), (0.2, 0.8, 0.7, 0.8)
LABEL_COLOUR, REJECTED_COLOUR = (1.0, 1.0, 1.0, 1.0), (1.0, 0.35, 0.35, 0.7)
REGION_COLOUR = (0.27, 0.78, 1.0, 1.0)
# A stream's markers expire, so that none stays behind when the camera or the node stops.
STREAM_SECONDS = 1


def rviz_markers(header: Any, result: Result, model: SavedModel, *, lasting: bool) -> Any:
    """Replace all earlier markers. `lasting` ones stay until the next frame's."""
    markers: list[Any] = []
    for one in result.detections:
        corners = _corners(one, model)
        parts = {
            "box": _box(one.pose, corners, BOX_COLOUR),
            "label": _label(one.pose, corners, one.label, LABEL_COLOUR),
        }
        if (path := model.mesh_path(one.object)).is_file():
            parts["mesh"] = mesh = _marker(Marker.MESH_RESOURCE, one.pose, MESH_COLOUR)
            mesh.mesh_resource, mesh.scale = path.resolve().as_uri(), BUILDER.vector(np.ones(3))
        for part, marker in parts.items():
            marker.ns, marker.id = f"{one.object}/{part}", one.instance
        markers += parts.values()
    rejected = [marker for one in result.rejected for marker in _rejected(one, model)]
    for number, marker in enumerate(rejected):
        marker.ns, marker.id = "rejected", number
    if region := result.region:
        markers.append(box := _box(region.pose, box_corners(region.bounds), REGION_COLOUR))
        box.ns, box.scale.x = "region", float(np.ptp(region.bounds, axis=0).min() / 100)
    for marker in (markers := markers + rejected):
        marker.header, marker.lifetime.sec = header, 0 if lasting else STREAM_SECONDS
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), *markers])


def _rejected(candidate: Detection, model: SavedModel) -> list[Any]:
    corners = _corners(candidate, model)
    box = _box(candidate.pose, corners, REJECTED_COLOUR)
    box.scale.x /= 2
    return [box, _label(candidate.pose, corners, candidate.label, REJECTED_COLOUR)]


def _corners(detection: Detection, model: SavedModel) -> Array:
    bounds = model.manifest.record(detection.object).bounds_m
    return box_corners(np.array(bounds or np.outer((-0.5, 0.5), np.full(3, UNKNOWN_DIAMETER))))


def _box(pose: Pose, corners: Array, colour: Sequence[float]) -> Any:
    box = _marker(Marker.LINE_LIST, pose, colour)
    box.points = [BUILDER.point(corners[end]) for edge in EDGES for end in edge]
    box.scale.x = float(np.ptp(corners, axis=0).max() / 60)
    return box


def _label(pose: Pose, corners: Array, text: str, colour: Sequence[float]) -> Any:
    centre = Pose(np.eye(3), pose.apply(corners.mean(axis=0)))
    label = _marker(Marker.TEXT_VIEW_FACING, centre, colour)
    # RViz draws a space far too wide.
    label.text, label.scale.z = text.replace(" ", "\n"), float(np.ptp(corners, axis=0).max() / 4)
    return label


def _marker(kind: int, pose: Pose, colour: Sequence[float]) -> Any:
    rgba = BUILDER.numbers("std_msgs/ColorRGBA", "rgba", colour)
    return Marker(type=kind, pose=BUILDER.pose(pose), color=rgba)
