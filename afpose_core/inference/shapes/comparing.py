"""Signs that a mesh at a pose is not what a frame shows. Each is zero at best."""

from __future__ import annotations

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation
from afpose_core.solving.depth import DepthPoints
from afpose_core.solving.rendering import Rendering

# In diameters: how far beside the outline the depth is read, and the least step that counts.
BESIDE, STEP = 0.07, 0.08
DARK = 20.0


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
    depth: DepthImage, points: Array, outward: Array, diameter: float
) -> dict[str, float]:
    """An object ends at its outline. A part of something larger goes on beside it."""
    beside = points + BESIDE * diameter * outward
    steps = (depth.measure(beside) - beside)[:, 2] / diameter
    read = np.isfinite(steps).sum() + 1
    return {
        "embedded": float((np.abs(steps) < STEP).sum() / read),
        "no_step": float(1 - (steps > STEP).sum() / read),
        "sunken": float((steps < -STEP).sum() / read),
    }


def seen_colours(observation: Observation, points: Array) -> Array:
    pixels = np.nan_to_num(observation.camera.project(points)).astype(np.float32)[None]
    image, border = observation.image, cv2.BORDER_REPLICATE
    return np.asarray(cv2.remap(image, pixels, None, cv2.INTER_LINEAR, None, border)[0], float)  # type: ignore[call-overload]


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
    """Return how far points are from one smooth surface, which would explain them with no object."""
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
