"""Small BOP datasets, each drawn from one seed: some parts, a sensor, and a few scenes."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from afpose_core.arrays import Array, Image, Size
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.datasets.frames import Instance, KnownObject
from afpose_core.files.documents import write_json
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import SENSOR_RANGES, DepthSensor
from afpose_core.synthetic.families import FAMILIES
from afpose_core.synthetic.layouts import in_bin, on_table
from afpose_core.synthetic.parts import PACKAGES, Part, PartRecipe
from afpose_core.synthetic.rendering import SceneRenderer
from afpose_core.synthetic.scene import Item, Material, Scene

VGA = (640, 480)
# The parts that each kind of sensor is used for, in metres, and its focal lengths at VGA.
PART_SIZES = dict(
    zip(SENSOR_RANGES, [(0.1, 0.26), (0.06, 0.22), (0.08, 0.25), (0.025, 0.15)], strict=True)
)
FOCAL_LENGTHS = dict(
    zip(SENSOR_RANGES, [(520, 1070), (420, 930), (460, 700), (750, 1500)], strict=True)
)
MAX_HEAP = 36


@dataclass(frozen=True, eq=False)
class SensedFrame:
    """An image, depth in metres, and the sought parts, with each one's index in `Scene.items`."""

    image: Image
    depth: Array
    instances: tuple[Instance, ...]
    items: tuple[int, ...]


@dataclass(frozen=True)
class Rig:
    """An RGB-D camera."""

    camera: Camera
    colour: ColourCamera
    depth: DepthSensor

    @classmethod
    def random(cls, rng: Generator, size: Size = VGA, kind: str | None = None) -> Rig:
        depth = DepthSensor.random(rng, kind)
        focal = rng.uniform(*FOCAL_LENGTHS[depth.kind]) * size[0] / VGA[0]
        cx, cy = (np.multiply(size, rng.normal(0.5, 0.01, 2))).tolist()
        return cls(Camera(focal, focal, cx, cy, size), ColourCamera.random(rng), depth)

    def capture(self, scene: Scene, view: Pose, rng: Generator) -> SensedFrame:
        """`view` is `camera_from_world`. Parts that do not show at all are listed too."""
        renderer = SceneRenderer(scene)
        seen = renderer.surfaces(view, self.camera)
        shares = renderer.visible_shares(view, self.camera, seen)
        sought = {
            index: Instance(item.object_id, view @ item.pose, visible_fraction=shares[index])
            for index, item in enumerate(scene.items)
            if item.object_id is not None
        }
        image = self.colour.capture(renderer.radiance(view, self.camera), rng)
        depth = self.depth.measure(seen, self.camera, rng)
        return SensedFrame(image, depth, tuple(sought.values()), tuple(sought))


@dataclass(frozen=True, eq=False)
class Workcell:
    """A place of work: a rig, `distance` from a bin or a table, and the parts that it seeks.

    A part's id is its place in `parts`, from 1. The last never appears. `strangers` do appear, and
    are not sought. `stock` holds an item for each part that appears.
    """

    rig: Rig
    distance: float
    has_bin: bool
    parts: tuple[Part, ...]
    stock: tuple[Item, ...]
    strangers: tuple[Item, ...]

    @classmethod
    def random(
        cls, rng: Generator, rig: Rig, family: str, *, has_bin: bool, has_scans: bool = False
    ) -> Workcell:
        """The first part is of `family`. With `has_scans`, the meshes are scans in colour."""
        across = float(np.exp(rng.uniform(*np.log(PART_SIZES[rig.depth.kind]))))
        pixels = (
            rng.uniform(*(75, 170) if has_bin else (80, 230)) * rig.camera.known_size[0] / VGA[0]
        )
        distance = min(rig.camera.fx * across / pixels, rig.depth.farthest)
        distance = max(distance, rig.depth.nearest + across)
        recipes, unknown = _recipes(rng, family, across, has_bin)
        if has_scans:
            recipes, unknown = ([one.scanned() for one in x] for x in (recipes, unknown))
        parts, shared = tuple(recipe.build() for recipe in recipes), Material.random(rng)
        sameness = rng.choice([0.2, 1.0])

        def item(part: Part, object_id: int | None = None) -> Item:
            material = shared if rng.random() < sameness else Material.random(rng)
            if part.real.texture is not None:
                material = replace(material, metal=0.0)
            return Item(part.real, Pose.identity(), material, object_id)

        stock = tuple(item(part, index + 1) for index, part in enumerate(parts[:-1]))
        return cls(
            rig, distance, has_bin, parts, stock, tuple(item(one.build()) for one in unknown)
        )

    def scene(self, rng: Generator) -> tuple[Scene, Pose]:
        """Return a new arrangement, and a view of it."""
        width = self.distance * self.rig.camera.known_size[0] / self.rig.camera.fx
        across = max(item.mesh.diameter for item in self.stock)
        if self.has_bin:
            length = float(np.clip(width * rng.uniform(0.55, 0.85), 2.2 * across, 6 * across))
            size = length * np.array([1, rng.uniform(0.62, 0.78), rng.uniform(0.15, 0.4)])
            scene = in_bin(self._heap(size, rng), size, self._bin_material(rng), rng)
            elevation = 90 - abs(rng.normal(0, 6 if rng.random() < 0.65 else 20))
        else:
            items = [one for one in self.stock for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))]
            items = items or [self.stock[0]]
            items += self.strangers[: rng.integers(len(self.strangers) + 1)]
            rng.shuffle(order := np.arange(len(items)))
            radius = min(0.36 * width, across * rng.uniform(0.4, 0.8) * (len(items) + 1) ** 0.5)
            scene = on_table([items[index] for index in order], radius, rng)
            elevation = rng.uniform(75, 90) if rng.random() < 0.25 else rng.uniform(22, 65)
        rotation = orbit_rotation(rng.normal(0, 0.2), np.radians(elevation), rng.normal(0, 0.06))
        place = np.array([*rng.normal(0, 0.025 * width, 2), self.distance * rng.uniform(1, 1.12)])
        return scene, Pose(rotation, place - rotation[:, 2] * 0.2 * across)

    def _heap(self, size: Array, rng: Generator) -> list[Item]:
        """Return enough items for anything from a scattering to two or three layers."""
        cover = np.mean([_footprint(item) for item in self.stock])
        count = size[0] * size[1] / cover * np.exp(rng.uniform(np.log(0.35), np.log(2.0)))
        stray = rng.choice([0, 0, 0.25]) if self.strangers else 0
        pools = [self.strangers if rng.random() < stray else self.stock for _ in range(MAX_HEAP)]
        return [pool[rng.integers(len(pool))] for pool in pools[: max(3, int(count))]]

    def _bin_material(self, rng: Generator) -> Material:
        own = self.stock[0].material if rng.random() < 0.3 else Material.random(rng)
        return Material(own.colour, 0.4 * own.gloss, 0.3 * own.metal)


def write_set(
    folder: Path, seed: int, *, frames: int = 3, size: Size = VGA, has_scans: bool = False
) -> Workcell:
    """Write the split `test`, with complete truth, and `world.json`, which names the sensor.

    With `has_scans`, the set is of packages and other things on a table, with meshes in colour.
    """
    rng = np.random.default_rng(seed)
    # Consecutive seeds go through every family, in a bin and on a table.
    rounds, family = divmod(seed, len(FAMILIES))
    has_bin = (rounds + family) % 2 == 0
    name = PACKAGES[seed % len(PACKAGES)] if has_scans else list(FAMILIES)[family]
    cell = Workcell.random(
        rng, Rig.random(rng, size), name, has_bin=has_bin and not has_scans, has_scans=has_scans
    )
    known = [
        KnownObject(
            index + 1,
            f"{part.name}_{index + 1}",
            part.mesh,
            folder,
            part.mesh.diameter,
            part.symmetries,
        )
        for index, part in enumerate(cell.parts)
    ]
    unit = 1e-4 if cell.rig.depth.kind == "industrial_scanner" else 1e-3
    writer = BopWriter(folder, *known, depth_unit=unit)
    for number in range(frames):
        frame = cell.rig.capture(*cell.scene(rng), rng)
        writer.add_instances(
            "test", number, frame.image, cell.rig.camera, frame.instances, frame.depth
        )
    writer.finish()
    facts = {"seed": seed, "has_bin": cell.has_bin, "absent": len(known)}
    write_json(
        folder / "world.json",
        facts | {"depth": asdict(cell.rig.depth), "colour": asdict(cell.rig.colour)},
    )
    return cell


def _footprint(item: Item) -> float:
    """Return about how much of a floor an item covers."""
    centred = item.mesh.hull - item.mesh.hull.mean(axis=0)
    extents = np.sort(np.ptp(centred @ np.linalg.svd(centred, full_matrices=False)[2].T, axis=0))
    return float(0.8 * extents[1] * extents[2])


def _recipes(
    rng: Generator, family: str, size: float, has_bin: bool
) -> tuple[list[PartRecipe], list[PartRecipe]]:
    """Return the sought parts, of which the last is absent, and the parts that nobody seeks."""
    # Two members of one family could be the same part by chance, under two names.
    families = [name for name in rng.permutation([*FAMILIES, *PACKAGES]).tolist() if name != family]
    unused = iter(dict.fromkeys(families))

    def other() -> PartRecipe:
        return PartRecipe.random(rng, next(unused), size * rng.uniform(0.7, 1.25))

    present = [PartRecipe.random(rng, family, size)]
    # A mesh that lacks its part's feature would be the same as its near copy's.
    if present[0].mesh_lacks_feature:
        return [*present, other()], [other() for _ in range(3)]
    by_feature = bool(rng.random() < 0.5)
    if rng.random() < 0.3:
        present.append(present[0].near_copy(rng, by_feature=by_feature))
    present += [
        other() for _ in range(rng.integers(4 - len(present)) * (not has_bin or rng.random() < 0.4))
    ]
    strangers = [other() for _ in range(3 if has_bin else 7)]
    kind = rng.random()
    if kind < 0.4:
        absent = present[0].near_copy(rng, by_feature=not by_feature)
    elif kind < 0.6:
        # Its near copy is there, with no mesh that could claim it.
        absent = other()
        strangers[0] = absent.near_copy(rng, by_feature=False)
    else:
        absent = other()
    return [*present, absent], strangers
