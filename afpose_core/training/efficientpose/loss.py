"""The detector's loss: focal on classes, smooth L1 on boxes, and ADD or ADD-S on poses."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.networks.backend import tf
from afpose_core.networks.efficientpose import LOG_DEPTH_UNIT, EfficientPose
from afpose_core.networks.graph import Tensor
from afpose_core.training.optimisation.norms import length
from afpose_core.training.settings import DetectorSettings

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 1.5
BOX_SIGMA = 3.0
JOINT_WEIGHT_PER_METRE = 20.0
SPLIT_WEIGHTS_PER_DIAMETER = {"rotation": 6.0, "centre": 3.0, "depth": 2.0}


def focal_loss(logits: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
    log_right = tf.math.log_sigmoid(logits * (2 * labels - 1))
    log_wrong = tf.math.log_sigmoid(logits * (1 - 2 * labels))
    balance = labels * FOCAL_ALPHA + (1 - labels) * (1 - FOCAL_ALPHA)
    total = -tf.reduce_sum(counted * balance * tf.exp(FOCAL_GAMMA * log_wrong) * log_right)
    return total / tf.maximum(tf.reduce_sum(labels), 1.0)


def smooth_l1(errors: Tensor) -> Tensor:
    size, knee = tf.abs(errors), 1 / BOX_SIGMA**2
    return tf.reduce_sum(tf.where(size < knee, 0.5 * size**2 / knee, size - knee / 2), axis=-1)


def rotations_from_columns(columns: Tensor) -> Tensor:
    first = columns[:, :3] / length(columns[:, :3])[:, None]
    second = columns[:, 3:] - first * tf.reduce_sum(first * columns[:, 3:], 1, keepdims=True)
    second /= length(second)[:, None]
    return tf.stack([first, second, tf.linalg.cross(first, second)], axis=2)


def rotations_from_axis_angle(vectors: Tensor) -> Tensor:
    angle = length(vectors)[:, None, None]
    x, y, z = tf.unstack(vectors / angle[:, 0], axis=1)
    zero = tf.zeros_like(x)
    cross = tf.reshape(tf.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=1), (-1, 3, 3))
    return tf.eye(3) + tf.sin(angle) * cross + (1 - tf.cos(angle)) * (cross @ cross)


def point_distance(estimated: Tensor, true: Tensor, symmetric: Tensor) -> Tensor:
    """Return ADD between point sets (n, points, 3), or ADD-S where `symmetric` (n,) says so."""
    rows = tf.where(symmetric)
    ours, theirs = tf.gather_nd(estimated, rows), tf.gather_nd(true, rows)
    squares = tf.reduce_sum(ours**2, axis=-1)[:, None] - 2 * tf.matmul(theirs, ours, False, True)
    nearest = tf.gather(ours, tf.argmin(squares, axis=2), batch_dims=1)
    return tf.reduce_mean(length(tf.tensor_scatter_nd_update(estimated, rows, nearest) - true), 1)


class DetectorLoss:
    """Returns the loss's terms by name.

    The `joint` pose loss is the authors'. `split` measures the same distance three times, with
    only the rotation, the centre or the depth wrong, so that none waits for the others to converge.
    """

    def __init__(
        self,
        architecture: EfficientPose,
        objects: Sequence[KnownObject],
        settings: DetectorSettings,
    ) -> None:
        self._architecture, self._joint = architecture, settings.pose_loss == "joint"
        points = [known.mesh.sample_points(settings.loss_points) for known in objects]
        self._points = np.array(points, np.float32)
        self._diameters = np.array([known.diameter for known in objects], np.float32)
        self._symmetric = np.array([bool(known.symmetries) for known in objects])

    def __call__(
        self, outputs: Mapping[str, Tensor], batch: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        index = tf.cast(batch["index"], tf.int32)
        raw = {key: tf.gather_nd(outputs[key], index) for key in ("box", "rotation", "translation")}
        terms = {"box": smooth_l1(raw["box"] - batch["box"]), **self._pose_terms(raw, batch)}
        count = tf.cast(tf.maximum(tf.shape(index)[0], 1), tf.float32)
        return {
            "class": focal_loss(outputs["logits"], batch["labels"], batch["counted"]),
            **{name: tf.reduce_sum(term) / count for name, term in terms.items()},
        }

    def _pose_terms(
        self, raw: Mapping[str, Tensor], batch: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        kind = tf.cast(batch["class"], tf.int32)
        points, symmetric = tf.gather(self._points, kind), tf.gather(self._symmetric, kind)
        if self._architecture.rotation == "axis_angle":
            rotation = rotations_from_axis_angle(raw["rotation"] * math.pi)
        else:
            rotation = batch["ray_rotation"] @ rotations_from_columns(raw["rotation"])
        rotated = tf.matmul(points, rotation, transpose_b=True)
        true_rotated = tf.matmul(points, batch["rotation"], transpose_b=True)
        ray = batch["anchor_ray"] + raw["translation"][:, :2] * batch["ray_per_stride"]
        depth, true = raw["translation"][:, 2:], batch["translation"]
        if self._architecture.reference_depth is not None:
            depth = self._architecture.reference_depth * tf.exp(depth * LOG_DEPTH_UNIT)
        if self._joint:
            offset = tf.concat([ray * depth, depth], axis=1) - true
            distance = point_distance(rotated + offset[:, None], true_rotated, symmetric)
            return {"pose": JOINT_WEIGHT_PER_METRE * distance}
        distances = {
            "rotation": point_distance(rotated, true_rotated, symmetric),
            "centre": length(ray * true[:, 2:] - true[:, :2]),
            "depth": tf.abs(depth[:, 0] - true[:, 2]),
        }
        diameter = tf.gather(self._diameters, kind)
        return {k: SPLIT_WEIGHTS_PER_DIAMETER[k] * d / diameter for k, d in distances.items()}
