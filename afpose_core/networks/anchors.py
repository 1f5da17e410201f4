"""Anchors, and boxes relative to them. A box is (left, top, right, bottom) in input pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.networks.efficientpose import EfficientPose


@dataclass(frozen=True, eq=False)
class AnchorBoxes:
    """Centres (n, 2), sizes (n, 2) and levels (n,), ordered by level, row, column, scale, ratio."""

    centres: Array
    sizes: Array
    levels: Array

    @classmethod
    def from_architecture(cls, architecture: EfficientPose) -> AnchorBoxes:
        shapes = np.array(
            [
                (scale / ratio**0.5, scale * ratio**0.5)
                for scale in 2 ** (np.arange(3) / 3)
                for ratio in (1, 0.5, 2)
            ]
        )[: architecture.anchors_per_cell]
        centres, sizes, levels = [], [], []
        for level in architecture.levels:
            columns, rows = architecture.grid_size(level)
            cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 2)
            centres.append(np.repeat((cells + 0.5) * 2**level, len(shapes), axis=0))
            sizes.append(np.tile(shapes * 4 * 2**level, (len(cells), 1)))
            levels.append(np.full(len(cells) * len(shapes), level))
        return cls(np.concatenate(centres), np.concatenate(sizes), np.concatenate(levels))

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, indices: Array) -> AnchorBoxes:
        return AnchorBoxes(self.centres[indices], self.sizes[indices], self.levels[indices])

    @property
    def strides(self) -> Array:
        return np.asarray(2.0 ** self.levels[:, None])

    def as_boxes(self) -> Array:
        return np.hstack([self.centres - self.sizes / 2, self.centres + self.sizes / 2])

    def boxes_from_deltas(self, deltas: Array) -> Array:
        """Decode (ty, tx, th, tw) for each anchor."""
        centres = self.centres + deltas[:, [1, 0]] * self.sizes
        sizes = self.sizes * np.exp(deltas[:, [3, 2]])
        return np.hstack([centres - sizes / 2, centres + sizes / 2])

    def deltas_from_boxes(self, boxes: Array) -> Array:
        offsets = ((boxes[:, :2] + boxes[:, 2:]) / 2 - self.centres) / self.sizes
        ratios = np.log((boxes[:, 2:] - boxes[:, :2]) / self.sizes)
        return np.hstack([offsets[:, ::-1], ratios[:, ::-1]])


def box_iou(box: Array, others: Array) -> Array:
    """Return the intersection over union of one box (4,) with others (n, 4)."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-9))
