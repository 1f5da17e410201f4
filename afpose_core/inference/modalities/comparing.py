"""Signs that a mesh at a pose is not what a frame shows. Each is zero at best."""

from __future__ import annotations

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation
from afpose_core.solving.depth import DepthPoints
from afpose_core.solving.edges import HUE_GAIN
from afpose_core.solving.rendering import Rendering

# In diameters: how far beside the outline the depth is read, and the least step that counts.
# Stereo cameras make things fatter than they are, so it is read further out too.
BESIDE, STEP = np.array([0.06, 0.14]), 0.08
# In diameters: the distance between the samples of colour around a point of the outline.
TAP = 0.012
# In radians: how far depth may lie beside colour while the camera moves.
SLIDES, SLIDE_POINTS = np.mgrid[-5:6, -5:6, 0:1].reshape(3, -1).T * 0.005, 28
# Levels are logarithms above DARK, and a change whose square is FAINT is half an edge.
DARK, FAINT = 20.0, 0.1


def surface_cues(surface: DepthPoints, rendering: Rendering, diameter: float) -> dict[str, float]:
    """Compare the visible side with the depth. A miss is measured against the object's size."""
    pose, placed = rendering.pose, rendering.pose.apply(surface.points)
    offsets = surface.depth.measure(placed) - placed
    gaps = np.einsum("pk,pk->p", offsets, placed) / np.linalg.norm(placed, axis=1)
    misses = np.abs(np.einsum("pk,pk->p", offsets, surface.normals @ pose.rotation.T))
    wide = 2 * surface.noise + 0.04 * diameter
    on, beyond, hidden = np.abs(gaps) < wide, gaps >= wide, gaps <= -wide
    typical = float(np.mean(misses[on]))
    cues = {
        "unconfirmed": -np.log((on.sum() + 1) / (len(on) + 1)),
        "seen_through": np.sqrt(beyond.sum() / ((beyond | on).sum() + 1)),
        "hidden": hidden.mean(),
        "rough": np.log1p(typical / diameter / 0.003),
        "beyond_noise": np.log1p(typical / surface.noise / 0.2),
        "unexplained": np.log1p(typical / _bumpiness(placed[on] + offsets[on], diameter)),
        "plain": -np.log(_relief(surface.points[on], surface.normals[on], diameter)),
    }
    return {name: float(value) for name, value in cues.items()}


def outline_cues(
    depth: DepthImage, rendering: Rendering, points: Array, outward: Array, diameter: float
) -> dict[str, float]:
    """An object ends at its outline. A part of something larger goes on beside it."""
    beside = (points + BESIDE[:, None, None] * diameter * outward).reshape(-1, 3)
    steps = np.where(rendering.covers(beside), np.nan, (depth.measure(beside) - beside)[:, 2])
    steps = steps.reshape(len(BESIDE), -1) / diameter
    read = np.isfinite(steps).any(axis=0).sum() + 1
    return {
        "embedded": float((np.abs(steps) < STEP).all(axis=0).sum() / read),
        "no_step": float(1 - (steps > STEP).any(axis=0).sum() / read),
        "sunken": float((steps[0] < -STEP).sum() / read),
    }


def image_cues(
    observation: Observation, points: Array, outward: Array, inside: Array, diameter: float
) -> dict[str, float]:
    """Tell whether the image's edges run along the outline, and its colours differ across it."""
    colours = _patches(observation, points[None], outward, diameter, np.arange(-4, 5))[:, :, 0]
    aligned = _aligned(colours[2:7])
    within = np.vstack([seen_colours(observation, inside), colours[:2, 1].reshape(-1, 3)])
    beyond = colours[-2:, 1].reshape(-1, 3)
    return {
        "askew": float(1 - aligned.mean()),
        "blended": float(np.sqrt(_histogram(within) * _histogram(beyond)).sum()),
    }


def best_slide(observation: Observation, points: Array, outward: Array, diameter: float) -> Array:
    """Return the shift across the image that puts an outline on the most edges."""
    step, slides = -(-len(points) // SLIDE_POINTS), SLIDES * points[:, 2].mean()
    slid = points[::step] + slides[:, None]
    colours = _patches(observation, slid, outward[::step], diameter, np.array([-1.5, 0, 1.5]))
    return np.asarray(slides[_aligned(colours).mean(axis=1).argmax()])


def _patches(
    observation: Observation, points: Array, outward: Array, diameter: float, taps: Array
) -> Array:
    """Return colours (taps across, 3 along, m, n, 3) around m placings (m, n, 3) of an outline."""
    tap = max(TAP * diameter, float(points[..., 2].mean()) / observation.camera.fx)
    along = np.cross(outward, points[0] / np.linalg.norm(points[0], axis=1, keepdims=True))
    offsets = taps[:, None, None, None] * outward + np.arange(-1, 2)[:, None, None] * along
    places = points + tap * offsets[:, :, None]
    return seen_colours(observation, places.reshape(-1, 3)).reshape(places.shape)


def _aligned(colours: Array) -> Array:
    """Tell from 0 to 1 how much more each patch changes across the outline than along it."""
    levels = np.log(colours + DARK) @ HUE_GAIN
    across = ((levels[2:] - levels[:-2]).mean(axis=1) ** 2).sum(axis=(0, -1))
    along = ((levels[1:-1, 2] - levels[1:-1, 0]) ** 2).sum(axis=(0, -1))
    return np.asarray(across / (across + 3 * along + FAINT))


def _histogram(colours: Array) -> Array:
    red, green, blue = np.log(colours + DARK).T
    bins = np.array([(red - green) * 5 + 8, (blue - green) * 5 + 8, (green - 3) * 2]) + 0.5
    cells = np.ravel_multi_index(tuple(bins.astype(int)), (16, 16, 6), mode="clip")
    return np.bincount(cells, minlength=16 * 16 * 6) / len(colours)


def seen_colours(observation: Observation, points: Array) -> Array:
    pixels = np.nan_to_num(observation.camera.project(points)).astype(np.float32)[None]
    image, border = observation.image, cv2.BORDER_REPLICATE
    return np.asarray(cv2.remap(image, pixels, None, cv2.INTER_LINEAR, None, border)[0], float)


def colour_misfit(seen: Array, painted: Array) -> Array:
    """Compare colours (n, 3) with the mesh's (..., n, 3), whatever the light's strength.

    Shading changes brightness, so hue counts for more. One point counts only so far.
    """
    ratios = np.log((seen + DARK) / (painted + DARK))
    brightness = ratios.mean(axis=-1)
    hue = np.linalg.norm(ratios - brightness[..., None], axis=-1)
    shade = np.abs(brightness - np.median(brightness, axis=-1, keepdims=True))
    return np.asarray(np.minimum(hue + 0.4 * shade, 1).mean(axis=-1))


def _bumpiness(points: Array, diameter: float) -> float:
    """Return how far points are from a smooth surface, which would explain them as well."""
    x, y, z = ((points - points.mean(axis=0)) / diameter).T
    design = np.array([np.ones_like(x), x, y, x * x, x * y, y * y]).T
    return (
        float(np.abs(z - design @ np.linalg.lstsq(design, z, rcond=None)[0]).mean() + 1e-4)
        * diameter
    )


def _relief(points: Array, normals: Array, diameter: float) -> float:
    """Return how well these points hold a pose in place. A plane or a ball holds it little."""
    rows = np.hstack([normals, np.cross(points, normals) * (3 / diameter)])
    return float(np.linalg.eigvalsh(rows.T @ rows / (len(rows) + 1))[:4].sum() + 0.02)
