"""Pictures to wrap around things: the print on packages, and the surfaces of tables."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from afpose_core.arrays import Image
from afpose_core.geometry import Mesh
from afpose_core.geometry.mesh import Texture
from afpose_core.render.clutter import flat_clutter
from afpose_core.render.layers import smooth_noise
from afpose_core.render.shading import random_colours

PRINT_PIXELS, SURFACE_PIXELS = 384, 768


def with_texture(mesh: Mesh, texture: Texture) -> Mesh:
    return replace(mesh, colours=texture.sample(texture.coordinates), texture=texture)


def printed(mesh: Mesh, rng: Generator, *, is_plain: bool = False) -> Mesh:
    """Return a mesh with print all over, or a plain colour.

    Each of the six ways that a face can look has its own print.
    """
    corners = mesh.vertices[mesh.faces]
    axes = np.abs(mesh.face_normals).argmax(axis=1)
    backs = np.take_along_axis(mesh.face_normals, axes[:, None], 1)[:, 0] < 0
    within = 0.5 + 0.98 * (corners - mesh.centre) / np.ptp(mesh.bounds, axis=0).max()
    across = np.take_along_axis(within, (axes[:, None, None] + np.array([1, 2])) % 3, 2)
    coordinates = (across + np.column_stack([axes, backs])[:, None]) / (3, 2)
    ground = random_colours(rng, 1)[0]
    picture = flat_clutter(rng, PRINT_PIXELS, shapes=int(rng.integers(150, 700)))
    is_inked = smooth_noise(rng, (PRINT_PIXELS, PRINT_PIXELS), 12) > rng.uniform(-1, 0.1)
    picture[~is_inked | is_plain] = ground
    separate = Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    return with_texture(separate, Texture(picture, coordinates.reshape(-1, 2)))


def recoloured(mesh: Mesh, rng: Generator) -> Mesh:
    """Return a textured mesh as another camera would have scanned it, under other lamps."""
    assert mesh.texture is not None
    picture = cv2.GaussianBlur(mesh.texture.image / np.float32(255), (0, 0), rng.uniform(0.3, 1.2))
    grey = picture.mean(axis=2, keepdims=True)
    picture = (grey + rng.uniform(0.6, 1.2) * (picture - grey)).clip(0) ** rng.uniform(0.7, 1.3)
    picture *= np.exp(rng.normal(0, 0.12, 3))
    picture *= 1 + rng.uniform(0, 0.15) * smooth_noise(rng, grey.shape[1::-1], 24)[..., None]
    image = (255 * picture).clip(0, 255).astype(np.uint8)
    return with_texture(mesh, Texture(image, mesh.texture.coordinates))


def surface_picture(rng: Generator) -> Image:
    """Return a plain, wooden, speckled, drilled or littered surface."""
    kind, size = rng.random(), (SURFACE_PIXELS, SURFACE_PIXELS)
    if kind < 0.2:
        return flat_clutter(rng, SURFACE_PIXELS, shapes=int(2 ** rng.uniform(5, 9.5)))
    colour = random_colours(rng, 1)[0]
    shades = 1 + rng.uniform(0, 0.12) * smooth_noise(rng, size, int(rng.integers(4, 30)))
    if kind < 0.4:
        colour = np.array([190, 145, 95]) * rng.uniform(0.45, 1.2)
        shades += cv2.resize(rng.normal(0, rng.uniform(0.03, 0.12), (300, 8)).astype("f"), size)
    elif kind < 0.55:
        shades += rng.uniform(0.1, 0.5) * smooth_noise(rng, size, int(rng.integers(150, 500)))
    elif kind < 0.67:
        pitch = int(rng.integers(12, 40))
        is_line = np.arange(SURFACE_PIXELS) % pitch < rng.integers(1, 4)
        combine = np.logical_or if rng.random() < 0.5 else np.logical_and
        shades[combine(is_line, is_line[:, None])] *= rng.uniform(0.2, 0.7)
    return np.asarray((shades[..., None] * colour.astype("f")).clip(0, 255), np.uint8)
