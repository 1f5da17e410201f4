"""What stands where, and under which lamps. The world's z is up, and the table's top is z = 0."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose
from afpose_core.render.lighting import Light
from afpose_core.render.shading import random_colours


@dataclass(frozen=True, eq=False)
class Material:
    """`colour`, from 0 to 255, serves a mesh that has no texture.

    `gloss` is the strength of highlights, and `metal` how much the surface mirrors, from 0 to 1.
    """

    colour: Array
    gloss: float = 0.1
    metal: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> Material:
        """Return plastic of any colour, black plastic, or steel or brass."""
        kind = rng.random()
        if kind < 0.25:
            tint = (1, 0.85, 0.5) if kind < 0.04 else (1, 1, 1.03)
            return cls(rng.uniform(110, 215) * np.array(tint), 1.0, rng.uniform(0.3, 0.9))
        colour = np.full(3, rng.uniform(25, 55)) if kind < 0.35 else random_colours(rng, 1)[0]
        return cls(colour.clip(15), rng.random() ** 2)


@dataclass(frozen=True, eq=False)
class Item:
    """A thing at `pose`, which is `world_from_object`. Only a sought part has an `object_id`."""

    mesh: Mesh
    pose: Pose
    material: Material
    object_id: int | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """`items` cast shadows, and lie within `radius` of the origin. The `backdrop` only takes them.

    The `light` is in the world's frame.
    """

    items: tuple[Item, ...]
    backdrop: tuple[Item, ...]
    light: Light
    radius: float

    def without(self, index: int) -> Scene:
        """Return the scene with one of its items taken away. Nothing else moves."""
        return replace(self, items=self.items[:index] + self.items[index + 1 :])
