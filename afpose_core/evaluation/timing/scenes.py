"""Scenes with depth and true poses, to time the search by mesh on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Frame, KnownObject
from afpose_core.datasets.frames import Instance
from afpose_core.errors import DatasetError
from afpose_core.evaluation.emptying import true_instance
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.inference.detection import Detection
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.families import FAMILIES
from afpose_core.synthetic.layouts import in_bin, on_table
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.scene import Item, Material, Scene
from afpose_core.synthetic.sets import VGA, Rig

CAMERA = Camera(850.0, 850.0, 319.5, 239.5, VGA)
HEAP = 20
# Lengths are in diameters, so that a part of any size covers about 120 pixels.
DISTANCE, BIN_SIZE, NOISE = 7.0, np.array([3.6, 2.6, 1.2]), 0.004
MIN_VISIBLE = 0.5


@dataclass(frozen=True, eq=False)
class Shot:
    """An image, its depth in metres, and every instance of the sought objects."""

    image: Image
    depth: Array
    camera: Camera
    instances: Sequence[Instance]

    @classmethod
    def from_frame(cls, frame: Frame) -> Shot:
        if (depth := frame.read_depth()) is None:
            raise DatasetError(f"{frame.image_path} has no depth image, which this model needs")
        return cls(frame.read_image(), depth, frame.camera, frame.instances)

    @property
    def findable(self) -> list[Instance]:
        return [one for one in self.instances if one.visible_fraction >= MIN_VISIBLE]

    def judge(
        self, detections: Sequence[Detection], objects: Mapping[int, KnownObject]
    ) -> tuple[int, int]:
        """Return how many findable instances have a right pose, and how many poses are wrong."""
        truths = [true_instance(one, self.instances, objects) for one in detections]
        return len(set(truths).intersection(self.findable)), truths.count(None)


def table_shot(parts: Sequence[KnownObject], seed: int) -> Shot:
    """Return one of each part on a table, seen at a slant."""
    rng, size = np.random.default_rng(seed), max(part.diameter for part in parts)
    items = [_item(part, rng) for part in parts]
    scene = on_table(items, 0.8 * size * len(parts) ** 0.5, rng, leaning=0)
    return _shot(scene, size, 55, rng)


def bin_shot(part: KnownObject, seed: int) -> Shot:
    rng = np.random.default_rng(seed)
    heap, walls = [_item(part, rng)] * HEAP, Material(Material.random(rng).colour)
    return _shot(in_bin(heap, BIN_SIZE * part.diameter, walls, rng), part.diameter, 85, rng)


def with_generated_parts(parts: Sequence[KnownObject], count: int) -> list[KnownObject]:
    """Return `count` parts: these, and then generated ones of the first's size."""
    chosen, families = list(parts[:count]), list(FAMILIES)[::-1]
    for number in range(len(chosen), count):
        made = PartRecipe(families[number % len(families)], number, parts[0].diameter).build()
        name, key = f"generated_{made.name}_{number}", max(one.id for one in chosen) + 1
        chosen.append(
            KnownObject(key, name, made.mesh, Path(), made.mesh.diameter, made.symmetries)
        )
    return chosen


def _item(part: KnownObject, rng: np.random.Generator) -> Item:
    return Item(part.mesh, Pose.identity(), Material(rng.uniform(60, 220, 3)), part.id)


def _shot(scene: Scene, size: float, elevation: float, rng: np.random.Generator) -> Shot:
    view = Pose(orbit_rotation(0.1, np.radians(elevation)), np.array([0, 0, DISTANCE * size]))
    sensor = DepthSensor(
        noise=NOISE * size, noise_power=0, blur=0.6, blur_reach=0.02 * size, baseline=0.4 * size
    )
    frame = Rig(CAMERA, ColourCamera(), sensor).capture(scene, view, rng)
    return Shot(frame.image, frame.depth, CAMERA, frame.instances)
