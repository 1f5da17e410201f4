"""From EfficientPose's raw outputs to boxes and poses."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import (
    rotation_from_axis_angle,
    rotation_from_columns,
    rotation_towards,
)
from afpose_core.networks.anchors import Anchors, box_iou
from afpose_core.networks.efficientpose import LOG_DEPTH_UNIT, EfficientPose
from afpose_core.networks.inputs import resize_factor

MAX_IOU = 0.5
MAX_DETECTIONS = 100


class Decoder:
    """Decodes the outputs for an image of `camera`, the one that the network was trained for."""

    def __init__(self, architecture: EfficientPose, camera: Camera) -> None:
        self.architecture, self.camera = architecture, camera
        self.anchors = Anchors.from_architecture(architecture)
        self.factor = resize_factor(camera.known_size, architecture.input_size)

    def boxes(self, outputs: Mapping[str, Array], anchors: Array) -> Array:
        """Return the boxes (n, 4) of some anchors, in input pixels."""
        boxes = self.anchors[anchors].boxes_from_deltas(outputs["box"][anchors])
        return np.asarray(boxes.clip(0, np.tile(self.architecture.input_size, 2) - 1))

    def translations(self, outputs: Mapping[str, Array], anchors: Array) -> Array:
        raw, chosen = outputs["translation"][anchors], self.anchors[anchors]
        pixels = (chosen.centres + raw[:, :2] * chosen.strides) / self.factor
        depths = raw[:, 2:]
        if self.architecture.reference_depth is not None:
            depths = self.architecture.reference_depth * np.exp(depths * LOG_DEPTH_UNIT)
        rays = self.camera.unproject(pixels)
        return np.asarray(rays / rays[:, 2:] * depths)

    def pose(self, outputs: Mapping[str, Array], anchor: int) -> Pose:
        translation = self.translations(outputs, np.array([anchor]))[0]
        raw = outputs["rotation"][anchor].astype(float)
        if self.architecture.rotation == "axis_angle":
            return Pose(rotation_from_axis_angle(raw * np.pi), translation)
        return Pose(rotation_towards(translation) @ rotation_from_columns(raw), translation)

    def winners(
        self, outputs: Mapping[str, Array], min_score: float
    ) -> list[tuple[float, int, int]]:
        """Return (score, class, anchor), best first, after suppression within each class."""
        found = []
        for kind, scores in enumerate(expit(outputs["logits"]).T):
            anchors = np.flatnonzero(scores > min_score)
            anchors = anchors[np.argsort(-scores[anchors], kind="stable")]
            boxes = self.boxes(outputs, anchors)
            for _ in range(MAX_DETECTIONS):
                if not len(anchors):
                    break
                found.append((float(scores[anchors[0]]), kind, int(anchors[0])))
                apart = box_iou(boxes[0], boxes[1:]) <= MAX_IOU
                anchors, boxes = anchors[1:][apart], boxes[1:][apart]
        return sorted(found, reverse=True)[:MAX_DETECTIONS]
