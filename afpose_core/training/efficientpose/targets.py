"""Assigning labelled objects to anchors, and batches for the detector."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.networks.anchors import AnchorBoxes, box_iou
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.inputs import fitted_size, network_input, resize_factor
from afpose_core.training.efficientpose.examples import Example

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
MIN_SHARE_IN_VIEW = 0.3

# What is known about each anchor that regresses a pose, with the shape for one anchor.
ANCHOR_TARGETS = {
    "index": (2,),
    "class": (),
    "box": (4,),
    "rotation": (3, 3),
    "translation": (3,),
    "ray_rotation": (3, 3),
    "anchor_ray": (2,),
    "ray_per_stride": (2,),
}


def assign_by_overlap(anchors: AnchorBoxes, box: Array) -> tuple[Array, Array, Array]:
    """The authors' rule. Return which anchors are positive, not negative, and regress a pose."""
    overlap = box_iou(box, anchors.as_boxes())
    positive = overlap >= min(POSITIVE_IOU, overlap.max())
    return positive, positive | (overlap >= NEGATIVE_IOU), positive


def assign_by_centre(anchors: AnchorBoxes, box: Array) -> tuple[Array, Array, Array]:
    """The rule for one anchor a cell: cells near the box's centre, on the level that fits best.

    The ring around the positives is not told to score low, so it may win, and must regress too.
    """
    side = np.sqrt((box[2:] - box[:2]).prod())
    misfit = np.abs(np.log(anchors.sizes[:, 0] / side))
    strides = anchors.strides[:, 0]
    distance = np.linalg.norm(anchors.centres - (box[:2] + box[2:]) / 2, axis=1)
    distance[misfit > misfit.min()] = np.inf
    radius = np.maximum(strides, 0.12 * side)
    near = distance <= radius + 0.8 * strides
    return distance <= radius, near, near


class DetectorTargets:
    """Turns examples into the arrays that `DetectorLoss` takes."""

    def __init__(
        self, architecture: EfficientPose, camera: Camera, objects: Mapping[int, KnownObject]
    ) -> None:
        self._architecture, self._camera, self._objects = architecture, camera, objects
        self._anchors = AnchorBoxes.from_architecture(architecture)
        self._factor = resize_factor(camera.known_size, architecture.input_size)
        self._assign = assign_by_centre if architecture.anchors_per_cell == 1 else assign_by_overlap

    def batch(self, examples: Sequence[Example]) -> dict[str, Array]:
        labels = np.zeros((len(examples), len(self._anchors), len(self._objects)))
        counted = np.ones_like(labels)
        rows = [
            row
            for index, example in enumerate(examples)
            for row in self._label(example, index, labels[index], counted[index])
        ]
        size = self._architecture.input_size
        batch = {
            "image": np.stack([network_input(example.image, size) for example in examples]),
            "labels": labels,
            "counted": np.maximum(counted, labels),
        }
        for key, shape in ANCHOR_TARGETS.items():
            batch[key] = np.concatenate([np.empty((0, *shape)), *(row[key] for row in rows)])
        return {key: array.astype(np.float32, copy=False) for key, array in batch.items()}

    def _label(
        self, example: Example, index: int, labels: Array, counted: Array
    ) -> Iterator[dict[str, Array]]:
        """Mark an example's anchors, and yield each object's regression targets."""
        camera, factor = self._camera, self._factor
        window = np.tile(fitted_size(camera.known_size, self._architecture.input_size), 2)
        window = window * ((0, 0, 1, 1) if example.window is None else example.window)
        taken = np.zeros(len(self._anchors), bool)
        # Where two objects claim an anchor, it belongs to the nearer one.
        for instance in sorted(example.instances, key=lambda one: one.pose.translation[2]):
            pose, kind = instance.pose, list(self._objects).index(instance.object_id)
            pixels = camera.project(pose.apply(self._objects[instance.object_id].mesh.hull))
            whole = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]) * factor
            box = whole.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
            if not np.isfinite(whole).all() or (box[2:] - box[:2]).min() < 1:
                continue
            positive, not_negative, regressing = self._assign(self._anchors, box)
            counted[not_negative, kind] = 0
            if box_iou(box, whole[None])[0] < MIN_SHARE_IN_VIEW:
                continue
            labels[positive & ~taken, kind] = 1
            chosen = np.flatnonzero(regressing & ~taken)
            taken |= regressing
            anchors, focal = self._anchors[chosen], np.array([camera.fx, camera.fy])
            along_ray = self._architecture.rotation == "two_columns"
            shared = {
                "class": np.array(kind),
                "rotation": pose.rotation,
                "translation": pose.translation,
                "ray_rotation": rotation_towards(pose.translation) if along_ray else np.eye(3),
            }
            yield {
                "index": np.column_stack([np.full(len(chosen), index), chosen]),
                "box": anchors.deltas_from_boxes(box[None]),
                "anchor_ray": (anchors.centres / factor - (camera.cx, camera.cy)) / focal,
                "ray_per_stride": anchors.strides / factor / focal,
                **{key: np.repeat(value[None], len(chosen), 0) for key, value in shared.items()},
            }
