"""Which instances are wanted, and which of them comes first."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.errors import SettingsError
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.region import Region
from afpose_core.inference.detection import Detection

type Order = Literal["score", "top"]

ORDERS = get_args(Order.__value__)
# The fit may move a proposal's centre by this many diameters.
PROPOSAL_ERROR = 0.25
NOT_NAMED, OUTSIDE = "`only` does not name it", "its centre is outside the region"


@dataclass(frozen=True, eq=False)
class Picking:
    """The objects that `only` names, or else all, whose centres are in the `region`, if any.

    The `order` "top" puts the free ones first, and the highest of them first. That is along `up`,
    which is towards the camera until `in_camera` makes it a fixed frame's z.
    """

    only: Collection[str] = ()
    region: Region | None = None
    order: Order = "score"
    up: tuple[float, ...] = (0.0, 0.0, -1.0)

    @classmethod
    def from_values(
        cls, only: Iterable[str] = (), region: Sequence[float] | None = None, order: Order = "score"
    ) -> Picking:
        """Take a user's values. `Region.from_corners` describes `region`."""
        if order not in ORDERS:
            raise SettingsError(f"order must be {' or '.join(ORDERS)}, not {order!r}")
        box = None if region is None or not len(region) else Region.from_corners(region)
        return cls((only,) if isinstance(only, str) else tuple(only), box, order)

    def check(self, names: Collection[str]) -> None:
        """Refuse an `only` that has a name which is not among a model's."""
        if unknown := [name for name in self.only if name not in names]:
            raise SettingsError(
                f"`only` names {unknown[0]!r}, but the model knows: {', '.join(names)}"
            )

    def in_camera(self, fixed_from_camera: Pose | None) -> Picking:
        """Return the same choice for poses in the camera's frame."""
        if fixed_from_camera is None:
            return self
        moved = self.seen_from(fixed_from_camera.inverse())
        return replace(moved, up=tuple(fixed_from_camera.rotation[2]))

    def seen_from(self, new_from_old: Pose) -> Picking:
        return replace(self, region=self.region.seen_from(new_from_old)) if self.region else self

    def names(self, body: Body) -> bool:
        return not self.only or body.name in self.only

    def may_want(self, body: Body, centres: Array) -> Mask:
        """Tell which of some proposals' rough centres (n, 3) are worth fitting."""
        if self.region is None or not self.names(body):
            return np.full(len(centres), self.names(body))
        return np.asarray(self.region.distances(centres) < PROPOSAL_ERROR * body.diameter)

    def why_unwanted(self, body: Body, centre: Array) -> str:
        if not self.names(body):
            return NOT_NAMED
        return OUTSIDE if self.region and self.region.distances(centre) else ""

    def rank(self, detection: Detection, centre: Array) -> tuple[bool, float]:
        """Return a key that sorts the first in `order` first."""
        if self.order == "score":
            return False, -detection.score
        return not detection.free, -float(centre @ self.up)


EVERYTHING = Picking()
