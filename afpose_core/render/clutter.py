"""Procedural pictures of nothing in particular: backgrounds, and things to put in front."""

import string

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.view import View
from afpose_core.render.layers import Layer, smooth_noise
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import random_colours, shade

SPRITE_PIXELS = 96


def flat_clutter(rng: np.random.Generator, side: int, *, shapes: int) -> Image:
    """Pile up shapes, lines and print of all sizes, largest first, like papers on a desk."""
    palette = random_colours(rng, int(rng.integers(6, 60)))
    image = np.full((side, side, 3), palette[0], np.uint8)
    # Sizes follow a power law, as in photographs.
    for size in np.sort(side * 0.012 / rng.uniform(0.025, 1, shapes) ** 1.1)[::-1]:
        colour = (palette[rng.integers(len(palette))] * rng.uniform(0.75, 1.15)).tolist()
        centre, kind = rng.uniform(0, side, 2), rng.random()
        box = (centre.tolist(), (size * 2 * rng.uniform(0.25, 1, 2)).tolist(), rng.uniform(0, 180))
        if kind < 0.3:
            cv2.ellipse(image, box, colour, -1, cv2.LINE_AA)
        elif kind < 0.6:
            cv2.fillPoly(image, [cv2.boxPoints(box).astype(np.int32)], colour, cv2.LINE_AA)
        elif kind < 0.66:
            _print_cells(image, centre, size, rng)
        elif kind < 0.75:
            corners = centre + rng.normal(0, size * 0.6, (rng.integers(3, 7), 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], colour, cv2.LINE_AA)
        elif kind < 0.87:
            path = (centre + rng.normal(0, size * 1.5, (3, 2)).cumsum(axis=0)).astype(np.int32)
            cv2.polylines(image, [path], False, colour, int(rng.integers(1, 4)), cv2.LINE_AA)
        else:
            text = "".join(rng.choice(list(string.ascii_letters), rng.integers(2, 12)))
            origin, font = centre.astype(int).tolist(), int(rng.integers(5))
            cv2.putText(
                image, text, origin, font, size / 25, colour, int(size / 9) + 1, cv2.LINE_AA
            )
    grain = sum(
        rng.uniform(0, depth) * smooth_noise(rng, (side, side), max(2, int(side / period)))
        for period, depth in ((100, 0.35), (24, 0.2), (8, 0.12), (3, 0.1))
    )
    return np.asarray((image * (1 + np.asarray(grain))[..., None]).clip(0, 255), np.uint8)


def _print_cells(image: Image, centre: Array, size: float, rng: np.random.Generator) -> None:
    """Draw dark and light cells on a slanted grid, like a keyboard's or a printed code's."""
    counts, shades = rng.integers(2, 9, 2), (rng.uniform(0, 60), rng.uniform(150, 255))
    cells = np.where(rng.random(counts[::-1]) < 0.5, *shades).astype(np.uint8)
    axes = rng.normal(0, 1.5 * size, (2, 2)) / counts
    warp = np.column_stack([axes, centre - axes @ counts / 2])
    colours, size_of_image = cv2.cvtColor(cells, cv2.COLOR_GRAY2RGB), image.shape[1::-1]
    cv2.warpAffine(colours, warp, size_of_image, image, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)


def random_solid(rng: np.random.Generator) -> Mesh:
    """Return a pale lump of boxes, cylinders, rings and ellipsoids, about a metre across."""
    parts = []
    for index in range(rng.integers(1, 7)):
        kind = rng.random()
        if kind < 0.5:
            part = trimesh.creation.icosphere(2, 0.5)
        elif kind < 0.7:
            part = trimesh.creation.box()
        elif kind < 0.9:
            part = trimesh.creation.cylinder(0.5, 1, sections=20)
        else:
            part = trimesh.creation.torus(0.5, 0.1, 16, 8)
        scale = rng.uniform(0.15, 0.6 if index else 1.0, 3)
        placed = Rotation.from_quat(rng.normal(size=4)).apply(part.vertices * scale)
        parts.append(trimesh.Trimesh(placed + rng.normal(0, 0.18, 3), part.faces, process=False))
    solid = trimesh.util.concatenate(parts)
    shades = [np.full((len(p.vertices), 3), 210 if rng.random() < 0.8 else 90) for p in parts]
    return Mesh(np.array(solid.vertices), np.array(solid.faces), np.vstack(shades).astype(np.uint8))


def random_sprite(rng: np.random.Generator) -> Layer:
    """Render a random solid, to be tinted and pasted wherever a distractor is needed."""
    solid, place = random_solid(rng), np.array([0.0, 0.0, 6.0])
    pose = Pose(np.eye(3), place - solid.centre)
    span = 1.15 * float(np.ptp(solid.bounds, axis=0)[:2].max())
    view = View.from_target(place, span=span, pixels=SPRITE_PIXELS)
    return shade(solid, pose, rasterise(solid, pose, view.camera), rng)
