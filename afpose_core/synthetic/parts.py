"""Generated parts: the mesh that a user holds, and the real thing that stands in the scene."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.geometry import Mesh, Pose, Symmetries
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.synthetic.families import FAMILIES, Variant
from afpose_core.synthetic.patterns import printed, recoloured
from afpose_core.synthetic.solids import transformed

PACKAGES = ("carton", "can", "cup")
# The standard deviation of a scan's size along each axis, as a share.
SCAN_SIZE_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class Part:
    """`mesh` is the user's, and has the `symmetries`. `real` is rendered, in the same frame."""

    name: str
    mesh: Mesh
    real: Mesh
    symmetries: Symmetries


@dataclass(frozen=True)
class PartRecipe:
    """All that decides a part. `size` is its diameter in metres, before the `variant` changes it.

    The user's mesh may lack the real part's print or its small feature, and may be off by
    `mesh_error` diameters. `has_arbitrary_frame` gives it a random origin and random axes.
    A mesh that `is_scan` has roughly the part's colours, and a size that is a little off.
    """

    family: str
    seed: int
    size: float
    variant: Variant = field(default_factory=Variant)
    is_printed: bool = False
    mesh_lacks_print: bool = False
    mesh_lacks_feature: bool = False
    mesh_error: float = 0.0
    has_arbitrary_frame: bool = False
    is_scan: bool = False

    @classmethod
    def random(cls, rng: np.random.Generator, family: str, size: float) -> PartRecipe:
        has_feature = rng.random() < 0.35
        return cls(
            family,
            int(rng.integers(2**31)),
            size,
            Variant(has_feature=has_feature),
            is_printed=rng.random() < (0.75 if family in PACKAGES else 0.04),
            mesh_lacks_print=rng.random() < 0.3,
            mesh_lacks_feature=has_feature
            and family in ("plate", "housing")
            and rng.random() < 0.5,
            mesh_error=rng.uniform(0.002, 0.008) * (rng.random() < 0.35),
            has_arbitrary_frame=rng.random() < 0.25,
        )

    def scanned(self) -> PartRecipe:
        """Return the part with a scan for its mesh. Half of all parts then have print."""
        is_printed = self.is_printed or self.seed % 2 == 0
        return replace(self, is_scan=True, is_printed=is_printed, mesh_lacks_feature=False)

    def near_copy(self, rng: np.random.Generator, *, by_feature: bool) -> PartRecipe:
        """Return a part that differs in its small feature, or else in length by 12 to 25%."""
        if by_feature:
            return replace(
                self, variant=replace(self.variant, has_feature=not self.variant.has_feature)
            )
        length = self.variant.length * rng.uniform(1.14, 1.25) ** rng.choice([-1, 1])
        return replace(self, variant=replace(self.variant, length=length))

    def build(self) -> Part:
        def member(variant: Variant) -> tuple[Mesh, tuple[str, ...]]:
            return FAMILIES[self.family](np.random.default_rng(self.seed), variant)

        rng, plain = np.random.default_rng([self.seed, 1]), member(Variant())[0]
        scale = self.size / plain.diameter
        frame = Pose(np.eye(3), -scale * plain.centre)
        real, words = member(self.variant)
        mesh = real
        if self.mesh_lacks_feature:
            mesh, words = member(replace(self.variant, has_feature=False))
        if self.is_scan:
            real = printed(real, rng, is_plain=not self.is_printed)
            mesh, words = recoloured(real, rng), () if self.is_printed else words
            real = replace(real, vertices=real.vertices * rng.normal(1, SCAN_SIZE_ERROR, 3))
        elif self.is_printed:
            real = printed(real, rng)
            if not (self.mesh_lacks_print or self.mesh_lacks_feature):
                mesh, words = real, ()
        mesh, real = (transformed(one, frame, scale=scale) for one in (mesh, real))
        # Long waves bend the real part, as moulding does, or as a scanner misjudges it.
        waves = np.sin(real.vertices @ rng.normal(0, 3 / self.size, (3, 3)) + rng.uniform(0, 7, 3))
        real = replace(real, vertices=real.vertices + self.mesh_error * self.size * waves)
        part = Part(self.family, mesh, real, parse_symmetries(words, mesh))
        if not self.has_arbitrary_frame:
            return part
        rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        return _in_frame(part, Pose(rotation, rng.normal(0, self.size / 2, 3)))


def _in_frame(part: Part, frame: Pose) -> Part:
    symmetries = Symmetries(
        tuple(frame @ pose @ frame.inverse() for pose in part.symmetries.discrete),
        tuple((frame.rotation @ axis, frame.apply(at)) for axis, at in part.symmetries.continuous),
    )
    return Part(part.name, transformed(part.mesh, frame), transformed(part.real, frame), symmetries)
