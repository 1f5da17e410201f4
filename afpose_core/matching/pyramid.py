"""A frame's depth and edges at several resolutions, shared by the searches for all meshes."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera
from afpose_core.matching.edges import SPREAD, depth_edges, direction_bits, image_edges
from afpose_core.observation import Observation
from afpose_core.steps import Steps

# A larger frame is reduced to this many pixels, so that it costs about as much as VGA.
MAX_PIXELS = 520_000
LEVEL_RATIO = 2**0.5
MIN_SIDE = 40


@dataclass(frozen=True, eq=False)
class FramePyramid:
    """Each map holds the pixels of all levels in one row, finest level first.

    `levels` (n, 7) has each level's fx, fy, cx, cy, width, height and first pixel in the maps.
    `depth` is zero where there is no reading. `filled` has the nearest reading there, which is
    `hole_distance` pixels away. `edges` (pixels, 4) has a direction and a strength in depth, and
    the same in the image. `bits` has the directions of nearby edges, and `contrast` the strength
    of the strongest. `camera` is the finest level's.
    """

    camera: Camera
    levels: Array
    depth: Array
    filled: Array
    hole_distance: Array
    edges: Array
    bits: Array
    contrast: Array

    @classmethod
    def from_observation(cls, observation: Observation) -> Steps[FramePyramid]:
        """Build it in steps of a few milliseconds. A blank image leaves only depth to match."""
        image, camera, depth = observation.undistorted()
        if depth is None:
            raise NoDepthError("matching a mesh's templates needs depth, and this frame has none")
        return (yield from cls.from_pinhole(image, camera, depth))

    @classmethod
    def from_pinhole(cls, image: Image, camera: Camera, depth: Array) -> Steps[FramePyramid]:
        """Build it from what `Observation.undistorted` returns."""
        width, height = camera.known_size
        scale = min(1.0, (MAX_PIXELS / (width * height)) ** 0.5)
        cameras = [camera.resized((max(1, round(width * scale)), max(1, round(height * scale))))]
        while min(size := cameras[-1].known_size) > MIN_SIDE * LEVEL_RATIO and (
            min(cameras[-1].fx, cameras[-1].fy) > MIN_SIDE
        ):
            cameras.append(camera.resized((int(size[0] / LEVEL_RATIO), int(size[1] / LEVEL_RATIO))))
        depth = resized_depth(depth.astype(np.float32, copy=False), cameras[0])
        filled, hole_distance = filled_depth(depth)
        levels, maps, start = [], [], 0
        for one in cameras:
            yield
            size = one.known_size
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
            own = resized_depth(filled, one)
            in_depth, in_image = depth_edges(own, one.fx), image_edges(image)
            yield
            strongest = np.maximum(in_depth[..., 1], in_image[..., 1])
            holes = resized_depth(hole_distance, one) * (one.fx / cameras[0].fx)
            maps.append(
                (
                    resized_depth(depth, one).ravel(),
                    own.ravel(),
                    holes.ravel(),
                    cv2.merge([in_depth, in_image]).reshape(-1, 4),
                    direction_bits(in_depth, in_image).ravel(),
                    cv2.dilate(strongest, np.ones((2 * SPREAD + 1,) * 2, np.uint8)).ravel(),
                )
            )
            levels.append((one.fx, one.fy, one.cx, one.cy, *size, start))
            start += own.size
        return cls(cameras[0], np.array(levels), *map(np.concatenate, zip(*maps, strict=True)))

    def at_finest_level(self, mask: Mask) -> Mask:
        """Resize a mask of the undistorted image, which may be of any resolution."""
        return resized_depth(mask.astype(np.uint8), self.camera) > 0

    def level_for(self, distances: Array, diameter: float, pixels: float) -> Array:
        """Return the finest levels at which an object at some depths spans at most `pixels`."""
        spans = diameter * self.camera.fx / np.maximum(distances, 1e-9)
        levels = np.ceil(np.log(spans / pixels) / np.log(LEVEL_RATIO))
        return np.asarray(levels.clip(0, len(self.levels) - 1), np.int64)


def resized_depth(values: Array, camera: Camera) -> Array:
    """Resize without blending, which would invent surfaces between near and far ones."""
    return cv2.resize(values, camera.known_size, interpolation=cv2.INTER_NEAREST_EXACT)


def filled_depth(depth: Array) -> tuple[Array, Array]:
    """Return the nearest reading to each pixel, and how many pixels away it is."""
    holes = depth <= 0
    if holes.all():
        return np.ones_like(depth), np.full_like(depth, np.inf)
    distances, nearest = cv2.distanceTransformWithLabels(
        holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return depth[~holes].take(np.asarray(nearest, np.int32) - 1), distances
