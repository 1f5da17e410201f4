"""Arranging things into scenes: on a table, or heaped in a bin."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.mesh import Texture
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.render.lighting import Light
from afpose_core.synthetic import solids
from afpose_core.synthetic.patterns import surface_picture, with_texture
from afpose_core.synthetic.scene import Item, Material, Scene
from afpose_core.synthetic.settling import HeightMap, stable_rotation

UP = np.array([0.0, 0.0, 1.0])
TABLE_HEIGHT = 0.7


def on_table(
    items: Sequence[Item], radius: float, rng: Generator, *, leaning: float = 0.1
) -> Scene:
    """Put items down in order, within `radius` of the origin. Their own poses are ignored.

    The share `leaning` of them, and any that find no room, are dropped onto the others.
    """
    reach = radius + max((item.mesh.diameter for item in items), default=0)
    heights, placed = HeightMap(reach), []
    for item in items:
        rotation = stable_rotation(item.mesh, rng)
        for _ in range(1 if rng.random() < leaning else 12):
            place = rng.uniform(-radius, radius, 2) * (1, 0.8)
            pose, is_clear = heights.lowered(item.mesh, rotation, place)
            if is_clear:
                break
        else:
            pose = heights.dropped(item.mesh, rotation, place, rng)
        heights.add(item.mesh, pose)
        placed.append(replace(item, pose=pose))
    return _furnished(placed, 1.3 * reach, rng)


def in_bin(items: Sequence[Item], size: Array, material: Material, rng: Generator) -> Scene:
    """Drop items in order into a bin, whose inside has `size` (3,). Their own poses are ignored.

    The bin's floor is at z = 0, and the bin is the scene's last item.
    """
    taper, half = rng.uniform(0.04, 0.2), size[:2] / 2
    reach = float(half.max()) + max((item.mesh.diameter for item in items), default=0) / 2
    heights, placed = HeightMap(reach), []
    heights.fence(half, taper)
    for item in items:
        room = (half - 0.35 * item.mesh.diameter).clip(0)
        # A part that is poured in bounces, and so tends to end in a hollow.
        poses = [
            heights.dropped(
                item.mesh, stable_rotation(item.mesh, rng), rng.uniform(-room, room), rng
            )
            for _ in range(2)
        ]
        pose = min(poses, key=lambda one: one.apply(item.mesh.centre)[2])
        heights.add(item.mesh, pose)
        placed.append(replace(item, pose=pose))
    wall = rng.uniform(0.008, 0.025) * size[0]
    placed.append(Item(_bin(size, taper, wall, rng), Pose.identity(), material))
    return _furnished(placed, float(np.linalg.norm(half + taper * size[2])) * 1.25, rng, top=-wall)


def _bin(size: Array, taper: float, wall: float, rng: Generator) -> Mesh:
    """Return a tapered tub with a lip."""
    height, lip = size[2], wall * rng.uniform(1, 3)
    mouth, radius = taper * height, wall * rng.uniform(0.1, 1)
    profile = [
        *((wall, -wall), (mouth + wall, height - wall), (mouth + lip, height - wall)),
        *((mouth + lip, height), (mouth, height), (0, 0)),
    ]
    rings = [
        np.insert(solids.rectangle(size[0] + 2 * out, size[1] + 2 * out, radius=radius), 2, z, 1)
        for out, z in profile
    ]
    return solids.lofted(np.array([rings[0] * (0, 0, 1), *rings, rings[-1] * 0]))


def _furnished(items: Sequence[Item], radius: float, rng: Generator, *, top: float = 0) -> Scene:
    """Add a table, the floor under it, perhaps a wall, and lamps."""
    yaw = rotation_about_z(rng.uniform(0, 2 * np.pi) * (rng.random() < 0.6))
    half = radius * rng.uniform(1.0, 2.2)
    planes = [(half, Pose(yaw, top * UP)), (half + 3, Pose(yaw, -TABLE_HEIGHT * UP))]
    if rng.random() < 0.4:
        # It faces the camera, which looks along y.
        upright = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
        planes.append((2 * half, Pose(upright, np.array([0, half, 0]))))
    backdrop = tuple(
        Item(_plane(size, rng), pose, Material(np.zeros(3), 0.5 * rng.random() ** 3))
        for size, pose in planes
    )
    return Scene(tuple(items), backdrop, Light.random(rng, UP, UP), radius)


def _plane(half: float, rng: Generator) -> Mesh:
    # The rasteriser leaves out a triangle that reaches behind the camera, so they must be small.
    grid = np.mgrid[0:1:17j, 0:1:17j][::-1].reshape(2, -1).T
    mesh = Mesh(np.insert((2 * grid - 1) * half, 2, 0, axis=1), solids.grid_faces(17, 17))
    return with_texture(mesh, Texture(surface_picture(rng), grid))
