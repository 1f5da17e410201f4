"""The refiner's loss."""

from collections.abc import Mapping, Sequence

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.networks import refiner
from afpose_core.networks.backend import tf
from afpose_core.networks.graph import Tensor
from afpose_core.training.optimisation.norms import length

COORDINATE_WEIGHT = 15.0
ERROR_WEIGHT = 0.1
# Cells count inversely to their predicted error, or the hardest crops would drown out the rest.
EMPHASIS_LOG_ERRORS = (-1.0, 1.5)
# The pose's error counts per radian of rotation, per diameter sideways, and per share of distance.
POSE_WEIGHTS = {"rotation": 1.5, "sideways": 4.0, "depth": 12.0}
# The squared error that a symmetric equivalent is charged for lying a radian off the camera's axes.
TIE_BREAK = 0.002


class RefinerLoss:
    """Coordinates, mask and predicted error for each cell, and the error of the pose they give."""

    def __init__(self, objects: Sequence[KnownObject], *, pose_weight: float) -> None:
        self._classes, self._pose_weight = len(objects), pose_weight
        groups = [known.symmetries.transforms(180) for known in objects]
        count = max(len(rotations) for rotations, _ in groups)
        all_rotations, all_translations = [], []
        for known, (rotations, translations) in zip(objects, groups, strict=True):
            centre = known.mesh.centre
            centred = (rotations @ centre + translations - centre) / known.diameter
            all_rotations.append(np.resize(rotations, (count, 3, 3)))
            all_translations.append(np.resize(centred, (count, 3)))
        self._rotations = np.array(all_rotations, np.float32)
        self._translations = np.array(all_translations, np.float32)

    def __call__(
        self, outputs: Mapping[str, Tensor], batch: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        kind, visible = tf.cast(batch["class"], tf.int32), batch["visible"]
        shape = (*outputs["dense"].shape[:2], self._classes, refiner.CHANNELS)
        dense = tf.gather(tf.reshape(outputs["dense"], shape), kind, axis=2, batch_dims=1)
        logit, log_error = dense[..., refiner.MASK_LOGIT], dense[..., refiner.LOG_ERROR]
        labelled = tf.cast(visible > 0.05, tf.float32)
        share = labelled / tf.maximum(tf.reduce_sum(labelled, 1, keepdims=True), 30.0)
        predicted = dense[..., refiner.COORDINATES] * refiner.COORDINATE_UNIT
        predicted = self._nearest_equivalent(predicted, share, kind, batch)
        offsets = tf.matmul(predicted, batch["rotation"], transpose_b=True)
        errors = tf.matmul(predicted - batch["coordinates"], batch["rotation"], transpose_b=True)
        sideways = length(errors[..., :2])
        normalised = tf.stop_gradient(sideways) / refiner.ERROR_UNIT * tf.exp(-log_error)
        weights = labelled * tf.sigmoid(logit) ** 2 * tf.exp(-2 * log_error)

        def mean(values: Tensor) -> Tensor:
            return tf.reduce_mean(tf.reduce_sum(share * values, axis=1))

        emphasis = tf.exp(-tf.clip_by_value(log_error, *EMPHASIS_LOG_ERRORS))
        emphasis = tf.stop_gradient(tf.math.divide_no_nan(emphasis, mean(emphasis)))
        residuals = sideways + 0.25 * tf.abs(errors[..., 2])
        return {
            "coordinates": COORDINATE_WEIGHT * mean(emphasis * residuals),
            "mask": 2 * tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(visible, logit)),
            "error": ERROR_WEIGHT * mean(normalised + log_error),
            "pose": self._pose_weight * pose_error(offsets, tf.stop_gradient(weights), batch),
        }

    def _nearest_equivalent(
        self, predicted: Tensor, share: Tensor, kind: Tensor, batch: Mapping[str, Tensor]
    ) -> Tensor:
        """Apply the symmetry that brings the prediction closest to the label."""
        if self._rotations.shape[1] == 1:
            return predicted
        rotations = tf.gather(self._rotations, kind)
        translations = tf.gather(self._translations, kind)
        weighted = share[..., None] * batch["coordinates"]
        products = tf.einsum("bci,bcj->bij", weighted, predicted)
        mean_predicted = tf.einsum("bc,bcj->bj", share, predicted)
        moved = tf.einsum("bsij,bj->bsi", rotations, mean_predicted) + translations / 2
        closeness = (
            tf.einsum("bsij,bij->bs", rotations, products)
            + tf.reduce_sum(translations * (tf.reduce_sum(weighted, 1)[:, None] - moved), axis=2)
            # While the prediction favours none, take the equivalent that faces the camera.
            + TIE_BREAK * tf.einsum("bij,bsji->bs", batch["rotation"], rotations)
        )
        best = tf.argmax(closeness, axis=1)
        rotation = tf.gather(rotations, best, batch_dims=1)
        translation = tf.gather(translations, best, batch_dims=1)
        return tf.matmul(predicted, rotation, transpose_b=True) + translation[:, None]


def pose_error(offsets: Tensor, weights: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
    """Measure how far one Gauss-Newton step of PnP would move away from the true pose.

    A loss on single cells cannot see the error that they share, such as a slightly wrong scale,
    and that error is the one that PnP cannot average away.
    """
    distance = batch["centre"][:, None, 2:]
    points = offsets + batch["centre"][:, None]
    nearness = distance / tf.maximum(points[..., 2:], 0.1 * distance)
    residuals = points[..., :2] * nearness - batch["rays"] * distance
    x, y = tf.unstack(tf.stop_gradient(points[..., :2] * nearness / distance), axis=-1)
    one, zero = tf.ones_like(x), tf.zeros_like(x)
    by_point = tf.stack([tf.stack([one, zero, -x], -1), tf.stack([zero, one, -y], -1)], axis=2)
    arms = tf.broadcast_to(tf.stop_gradient(offsets)[:, :, None], tf.shape(by_point))
    # Depth is solved for as a share of the distance, which keeps the system well conditioned.
    moves = (
        by_point
        * tf.concat([one[..., None], one[..., None], one[..., None] * distance], -1)[:, :, None]
    )
    jacobian = tf.concat([tf.linalg.cross(arms, by_point), moves], axis=-1)
    jacobian = tf.reshape(jacobian * tf.stop_gradient(nearness)[..., None], (tf.shape(x)[0], -1, 6))
    weights = tf.repeat(weights / (tf.reduce_sum(weights, 1, keepdims=True) + 1e-6), 2, axis=1)
    weighted = tf.linalg.matrix_transpose(jacobian * weights[..., None])
    solver = tf.linalg.solve(weighted @ jacobian + 2e-4 * tf.eye(6), weighted)
    step = tf.linalg.matvec(tf.stop_gradient(solver), tf.reshape(residuals, (tf.shape(x)[0], -1)))
    error = (
        POSE_WEIGHTS["rotation"] * length(step[:, :3])
        + POSE_WEIGHTS["sideways"] * length(step[:, 3:5])
        + POSE_WEIGHTS["depth"] * tf.abs(step[:, 5])
    )
    # The linearisation means little for a pose that is far off, so let those count for less.
    return tf.reduce_mean(0.5 * tf.math.log1p(error / 0.5))
