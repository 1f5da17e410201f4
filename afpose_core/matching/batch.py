"""Many candidate poses of one mesh, held as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array


@dataclass(frozen=True, eq=False)
class PoseBatch:
    """Centred `poses` (n, 3, 4), each with the view whose template it shows, a score and an id."""

    poses: Array
    views: Array
    scores: Array
    ids: Array

    @classmethod
    def none(cls) -> PoseBatch:
        return cls(np.empty((0, 3, 4)), np.empty(0, int), np.empty(0), np.empty(0, int))

    @classmethod
    def joined(cls, parts: Sequence[PoseBatch]) -> PoseBatch:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Array) -> PoseBatch:
        return PoseBatch(*(values[chosen] for values in vars(self).values()))

    def best(self, count: int) -> PoseBatch:
        return self[np.argsort(-self.scores, kind="stable")[:count]]
