"""Colouring a rasterised mesh simply, under random light that casts no shadows."""

import cv2
import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.geometry import Mesh, Pose
from afpose_core.render.layers import Layer, smooth_noise
from afpose_core.render.rasteriser import Raster


def random_colours(rng: np.random.Generator, count: int) -> Array:
    """Return colours (count, 3) from 0 to 255, more often dull than vivid, as things are."""
    grey = rng.uniform(10, 250, (count, 1))
    vividness = rng.random((count, 1)) ** 1.5
    return np.asarray(grey + vividness * (rng.beta(0.6, 0.6, (count, 3)) * 255 - grey))


def surface_colours(mesh: Mesh, raster: Raster) -> Array | None:
    """Return the mesh's own colour at each covered pixel, if it has any."""
    if mesh.texture is not None:
        return mesh.texture.sample(raster.interpolate(mesh.texture.coordinates, mesh.faces))
    return None if mesh.colours is None else raster.interpolate(mesh.colours, mesh.faces)


def shade(mesh: Mesh, pose: Pose, raster: Raster, rng: np.random.Generator) -> Layer:
    """Light a mesh at random. One with no colour gets a different colour each time."""
    size = image_size(raster.mask)
    albedo = _albedo(mesh, raster, rng)
    towards_camera = -pose.apply(mesh.centre) / np.linalg.norm(pose.apply(mesh.centre))
    normals: Array = raster.interpolate(mesh.corner_normals) @ pose.rotation.T.astype(np.float32)
    # Meshes come with their triangles wound either way.
    normals *= np.where(normals @ towards_camera < -0.1, -1, 1).astype(np.float32)[:, None]
    ambient = rng.uniform(0.25, 0.9)
    diffuse = np.full((len(normals), 3), ambient, np.float32)
    shine = np.zeros((len(normals), 1), np.float32)
    gloss, sharpness = rng.random() ** 2 * 110, 2 ** rng.uniform(2.5, 6.5)
    for share in rng.dirichlet(np.ones(rng.integers(1, 4))):
        light = _unit(rng.normal(size=3) + 0.9 * towards_camera)
        tint = (1.25 * (1.05 - ambient) * share * np.exp(rng.normal(0, 0.06, 3))).astype(np.float32)
        diffuse += np.maximum(normals @ light, 0)[:, None] * tint
        halfway = np.maximum(normals @ _unit(light + towards_camera), 0.01)
        shine[:, 0] += np.float32(gloss * share**0.5) * halfway ** np.float32(sharpness)
    shadows = 1 + rng.uniform(0, 0.25) * smooth_noise(rng, size, int(rng.integers(3, 8)))
    shadows *= _ambient_occlusion(raster, mesh.diameter, rng.uniform(0, 6))
    return soft_edged((albedo * diffuse + shine) * shadows[raster.mask][:, None], raster)


def soft_edged(colours: Array, raster: Raster) -> Layer:
    """Return the layer that has these colours at the covered pixels."""
    image = np.zeros((*raster.mask.shape, 3), np.uint8)
    image[raster.mask] = colours.clip(0, 255)
    # Dilate the colours outwards, so that the softened edge has no dark fringe.
    dilated = cv2.dilate(image, np.ones((3, 3), np.uint8))
    cv2.copyTo(image, raster.mask.view(np.uint8), dilated)
    return Layer(dilated, cv2.GaussianBlur(raster.mask.astype(np.float32), (3, 3), 0.6))


def _unit(vector: Array) -> Array:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


def _albedo(mesh: Mesh, raster: Raster, rng: np.random.Generator) -> Array:
    own = surface_colours(mesh, raster)
    if own is None:
        blotches = smooth_noise(rng, image_size(raster.mask), int(rng.integers(3, 24)), 3)
        variation = 1 + 0.3 * rng.random() ** 3 * blotches[raster.mask]
        return np.asarray(variation * random_colours(rng, 1).clip(25), np.float32)
    # A scan's colours hold the scanner's light and exposure, so trust them only so far.
    colours = own.astype(np.float32)
    mean = colours.mean(axis=0) if len(colours) else np.zeros(3)
    shifted = mean.mean() + (mean - mean.mean()) * np.exp(rng.normal(0, 0.25))
    gain = np.exp(rng.normal(0, 0.08, 3) + rng.normal(-0.05, 0.2))
    return np.asarray(((colours - mean) * rng.uniform(0.6, 1.2) + shifted) * gain, np.float32)


def _ambient_occlusion(raster: Raster, diameter: float, strength: float) -> Array:
    """Darken what lies behind its surroundings."""
    window = (max(3, int(raster.mask.sum() ** 0.5 / 5)),) * 2
    around = cv2.blur(raster.depth, window) / (cv2.blur(raster.mask.astype("f"), window) + 1e-6)
    return np.asarray(1 - ((raster.depth - around) * (strength / diameter)).clip(0, 0.5))
