"""Ways to spoil a real RGB-D frame, each with random values, for `no_pose.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from afpose_core.arrays import Array, Image, Mask
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation

MILLIMETRE = 0.001
# Metres in one count, of depth that is then read as millimetres.
TRUE_DEPTH_UNITS = 1e-6, 1e-5, 1 / 32000, 1e-4, 1.25e-4, 2e-4, 2.5e-4, 3e-4, 0.01, 0.0254, 1.0


@dataclass(frozen=True)
class Scene:
    """A sound frame. `mask` covers the sought part, which spans `span` pixels at `distance`."""

    image: Image
    depth: Array
    camera: Camera
    mask: Mask
    span: float
    distance: float

    def observation(self) -> Observation:
        depth = DepthImage(self.depth.astype(np.float32), self.camera, unit=MILLIMETRE)
        return Observation(np.ascontiguousarray(self.image), self.camera, depth=depth)


type Spoil = Callable[[Scene, Generator], tuple[Scene, str]]
"""Returns the spoiled frame, and any words that its reason must have."""


def depth_unit(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    unit = rng.choice(TRUE_DEPTH_UNITS)
    return replace(scene, depth=scene.depth * (MILLIMETRE / unit)), f"--depth-unit {unit}"


def unregistered(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    """Measure the depth from beside the colour camera, and in two of three with a wider lens."""
    camera, zoom = scene.camera, 1.0 if rng.random() < 1 / 3 else rng.uniform(0.62, 0.95)
    own = replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom, cx=camera.cx + rng.normal(0, 3))
    offset = np.array([rng.choice((-1, 1)) * rng.uniform(0.015, 0.06), rng.normal(0, 0.002), 0])
    depth = DepthImage(scene.depth, camera, Pose(np.eye(3), offset)).registered(own)
    return replace(scene, depth=depth), ""


def focal_length(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    camera, factor = scene.camera, rng.uniform(1.15, 1.8) ** rng.choice((-1, 1))
    return replace(scene, camera=replace(camera, fx=camera.fx * factor, fy=camera.fy * factor)), ""


def no_readings(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    """Take the readings off the part and a little around it, but for some patches."""
    hole = cv2.dilate(scene.mask.view(np.uint8), None, iterations=int(rng.integers(4))) > 0
    noise = cv2.GaussianBlur(rng.standard_normal(hole.shape), (0, 0), rng.uniform(1, 3))
    kept = noise > np.quantile(noise, rng.uniform(0.85, 1))
    return replace(scene, depth=np.where(hole & ~kept, 0, scene.depth)), ""


def low_resolution(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    scale = rng.uniform(14, 28) / scene.span
    size = tuple(round(side * scale) for side in scene.camera.known_size)
    image = cv2.resize(scene.image, size, interpolation=cv2.INTER_AREA)
    depth = cv2.resize(scene.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return replace(scene, image=image, depth=depth, camera=scene.camera.resized(size)), ""


def too_far(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    """Shrink the scene about the principal point, as moving back does, and mirror it outwards."""
    camera, factor = scene.camera, scene.span / rng.uniform(20, 34)
    move = cv2.getRotationMatrix2D((camera.cx, camera.cy), 0, 1 / factor)
    smooth = cv2.GaussianBlur(scene.image, (0, 0), 0.4 * factor)
    image = cv2.warpAffine(smooth, move, camera.known_size, borderMode=cv2.BORDER_REFLECT)
    depth = cv2.warpAffine(
        scene.depth, move, camera.known_size, None, cv2.INTER_NEAREST, cv2.BORDER_REFLECT
    )
    depth = np.where(depth > 0, depth + (factor - 1) * scene.distance, 0)
    return replace(scene, image=image, depth=depth), ""


def cut_off(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    """Crop the frame through the part, on the side that keeps more of the frame."""
    axis, share = int(rng.integers(2)), rng.uniform(0.3, 0.6)
    places, length = np.nonzero(scene.mask)[axis], scene.mask.shape[axis]
    kept = [slice(0, side) for side in scene.mask.shape]
    if places.mean() < length / 2:
        kept[axis] = slice(int(np.quantile(places, share)), length)
    else:
        kept[axis] = slice(0, int(np.quantile(places, 1 - share)))
    image, depth = scene.image[*kept], scene.depth[*kept]
    camera = scene.camera.cropped(kept[1].start, kept[0].start, depth.shape[::-1])
    return replace(scene, image=image, depth=depth, camera=camera), ""


def rolled(scene: Scene, rng: Generator) -> tuple[Scene, str]:
    camera = scene.camera
    move = cv2.getRotationMatrix2D((camera.cx, camera.cy), rng.uniform(120, 240), 1)
    image = cv2.warpAffine(scene.image, move, camera.known_size)
    depth = cv2.warpAffine(scene.depth, move, camera.known_size, flags=cv2.INTER_NEAREST)
    return replace(scene, image=image, depth=depth), ""
