"""From a detector's raw outputs to the objects that it found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numba
import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.body import SAME_INSTANCE, Body
from afpose_core.geometry.rotations import (
    rotation_from_axis_angle,
    rotation_from_columns,
    rotation_towards,
)
from afpose_core.networks.anchors import AnchorBoxes, box_iou
from afpose_core.networks.efficientpose import LOG_DEPTH_UNIT, EfficientPose
from afpose_core.networks.inputs import fitted_size, resize_factor
from afpose_core.networks.locator import PLACE_UNIT, USUAL_SPAN, Locator

MAX_IOU = 0.5
MAX_DETECTIONS = 100
# The standard deviation of a cell's vote for a centre, and a usual box's longer side. Both are in
# spans: the pixels that the object's diameter covers.
VOTE_SPANS, BOX_SPANS = 0.1, 0.6


class Peak(NamedTuple):
    """An object of class `kind`, at a row of the outputs. `middle` and `extent` are in pixels."""

    score: float
    kind: int
    anchor: int
    pose: Pose
    middle: Array
    extent: float


class Decoder:
    """Decodes EfficientPose for an image of `camera`, the one that the network was trained for."""

    def __init__(self, architecture: EfficientPose, camera: Camera) -> None:
        self.architecture, self.camera = architecture, camera
        self.anchors = AnchorBoxes.from_architecture(architecture)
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

    def peaks(self, outputs: Mapping[str, Array], min_score: float) -> list[Peak]:
        peaks = []
        for score, kind, anchor in self.winners(outputs, min_score):
            corners = self.boxes(outputs, np.array([anchor])).reshape(2, 2) / self.factor
            box = corners.mean(axis=0), float(np.ptp(corners, axis=0).max())
            peaks.append(Peak(score, kind, anchor, self.pose(outputs, anchor), *box))
        return peaks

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


class CentreDecoder:
    """Decodes the locator. Its poses place each body's centre, and their rotation means nothing."""

    def __init__(self, architecture: Locator, camera: Camera, bodies: Sequence[Body]) -> None:
        self.architecture, self.camera, self._bodies = architecture, camera, bodies
        self.reduced = camera.resized(fitted_size(camera.known_size, architecture.input_size))
        self._cells = architecture.cell_centres()

    def peaks(self, outputs: Mapping[str, Array], min_score: float) -> list[Peak]:
        """Return the best first. Cells join a peak by their votes, so parts may touch."""
        peaks = []
        for kind, scores in enumerate(expit(outputs["logits"]).T):
            rows = np.flatnonzero(scores > min_score)
            rows = rows[np.argsort(-scores[rows], kind="stable")]
            raw = outputs["translation"][rows].astype(float).clip(-20, 20) * PLACE_UNIT
            spans = USUAL_SPAN * np.exp(raw[:, 2:].copy())
            votes = np.hstack([self._cells[rows] + raw[:, :2] * spans, spans])
            leaders, centres = _gathered(votes, scores[rows].astype(float))
            places = self._placed(self._bodies[kind], centres)
            for row, place in zip(rows[leaders].tolist(), places, strict=True):
                peaks.append(Peak(float(scores[row]), kind, row, *place))
        return sorted(peaks, key=lambda peak: -peak.score)[:MAX_DETECTIONS]

    def _placed(self, body: Body, votes: Array) -> Iterator[tuple[Pose, Array, float]]:
        rays = self.reduced.unproject(votes[:, :2])
        depths = self.reduced.fx * body.diameter / votes[:, 2:]
        # A pinhole enlarges what lies off its axis, and a fisheye hardly does.
        centres = rays * depths / (rays[:, 2:] if self.camera.lens.is_pinhole else 1)
        poses = (body.uncentred(Pose(np.eye(3), centre)) for centre in centres)
        extents = BOX_SPANS * self.camera.fx * body.diameter / depths[:, 0]
        return zip(poses, self.camera.project(rays), extents.tolist(), strict=True)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _gathered(votes: Array, scores: Array) -> tuple[Array, Array]:
    """Return the votes (n, 3) that lead a group, and each group's mean. The best come first."""
    leaders, means = np.empty(MAX_DETECTIONS, np.int64), np.zeros((MAX_DETECTIONS, 3))
    is_taken, count = np.zeros(len(votes), np.bool_), 0
    for leader in range(len(votes)):
        if is_taken[leader] or count == MAX_DETECTIONS:
            continue
        (x, y, span), total = votes[leader], 0.0
        for other in range(leader, len(votes)):
            if not is_taken[other]:
                distance = np.hypot(votes[other, 0] - x, votes[other, 1] - y) / span
                weight = scores[other] ** 2 * np.exp(-0.5 * (distance / VOTE_SPANS) ** 2)
                for part in range(3):
                    means[count, part] += weight * votes[other, part]
                is_taken[other], total = distance <= SAME_INSTANCE, total + weight
        means[count] /= total
        leaders[count], count = leader, count + 1
    return leaders[:count], means[:count]
