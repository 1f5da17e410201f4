"""A frame's depth and edges at several resolutions, shared by the searches for all meshes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera
from afpose_core.matching.edges import SPREAD, depth_edges, direction_bits, image_edges
from afpose_core.matching.registration import image_offset
from afpose_core.observation import Observation
from afpose_core.steps import Steps

# A larger frame is reduced to USUAL_PIXELS, so that it costs about as much as VGA. It keeps up to
# MAX_PIXELS if an object would otherwise span fewer than NEEDED_SPAN pixels.
USUAL_PIXELS, MAX_PIXELS, NEEDED_SPAN = 400_000, 2_400_000, 45.0
LEVEL_RATIO = 2**0.5
MIN_SIDE = 40
# Sensors smooth their depth, so its noise is measured between readings this many radians apart.
NOISE_ANGLE, NOISE_BINS = 0.01, 8


@dataclass(frozen=True, eq=False)
class FramePyramid:
    """Each map holds the pixels of all levels in one row, finest level first.

    `levels` (n, 7) has each level's fx, fy, cx, cy, width, height and first pixel in the maps.
    `depth` is zero where there is no reading. `filled` has the nearest reading there, which is
    `hole_distance` pixels away. `edges` (pixels, 4) has a direction and a strength in depth, and
    the same in the image. `bits` has the directions of nearby edges, and `contrast` the strength
    of the strongest. `noise` (2, m) has some depths, and the readings' standard deviation at
    each. `camera` is the finest level's. An image that lies beside the depth is moved onto it.
    """

    camera: Camera
    levels: Array
    depth: Array
    filled: Array
    hole_distance: Array
    edges: Array
    bits: Array
    contrast: Array
    noise: Array

    @classmethod
    def from_observation(
        cls, observation: Observation, *, smallest: float | None = None
    ) -> Steps[FramePyramid]:
        """Build it in steps of a few milliseconds. A blank image leaves only depth to match.

        `smallest` is the least diameter that will be sought. It lets a large frame keep the detail
        that so small an object needs.
        """
        image, camera, depth = observation.undistorted()
        if depth is None:
            raise NoDepthError("matching a mesh's templates needs depth, and this frame has none")
        return (yield from cls.from_pinhole(image, camera, depth, smallest=smallest))

    @classmethod
    def from_pinhole(
        cls, image: Image, camera: Camera, depth: Array, *, smallest: float | None = None
    ) -> Steps[FramePyramid]:
        """Build it from what `Observation.undistorted` returns."""
        (width, height), scale = camera.known_size, _scale(camera, depth, smallest)
        cameras = [camera.resized((max(1, round(width * scale)), max(1, round(height * scale))))]
        while min(size := cameras[-1].known_size) > MIN_SIDE * LEVEL_RATIO and (
            min(cameras[-1].fx, cameras[-1].fy) > MIN_SIDE
        ):
            cameras.append(camera.resized((int(size[0] / LEVEL_RATIO), int(size[1] / LEVEL_RATIO))))
        depth = resized_depth(depth.astype(np.float32, copy=False), cameras[0])
        filled, hole_distance = filled_depth(depth)
        yield
        image = _resized_image(image, cameras[0])
        if (offset := image_offset(image, filled, cameras[0].fx).round()).any():
            move, size = np.column_stack([np.eye(2), -offset]), cameras[0].known_size
            image = cv2.warpAffine(image, move, size, None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
        levels, maps, start = [], [], 0
        for one in cameras:
            yield
            size = one.known_size
            image = _resized_image(image, one)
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
        yield
        depths, filled, holes, edges, bits, contrast = map(np.concatenate, zip(*maps, strict=True))
        noise = _noise(depth, cameras[0].fx)
        return cls(
            cameras[0], np.array(levels), depths, filled, holes, edges, bits, contrast, noise
        )

    @cached_property
    def has_image_edges(self) -> bool:
        return bool(self.edges[:, 3].any())

    def rescaled(self, focal: float, depth: float) -> FramePyramid:
        """Return the same pixels, with the focal length and the depth each multiplied."""
        camera = replace(self.camera, fx=self.camera.fx * focal, fy=self.camera.fy * focal)
        levels = self.levels * (focal, focal, 1, 1, 1, 1, 1)
        readings, filled = (one * np.float32(depth) for one in (self.depth, self.filled))
        return replace(
            self,
            camera=camera,
            levels=levels,
            depth=readings,
            filled=filled,
            noise=self.noise * depth,
        )

    def noise_at(self, distances: Array) -> Array:
        """Return the standard deviation of the readings at some depths."""
        return np.asarray(np.interp(distances, *self.noise))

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


def _resized_image(image: Image, camera: Camera) -> Image:
    # Bilinear resizing is much the faster, and skips no pixels down to a half.
    method = cv2.INTER_LINEAR if 2 * camera.known_size[0] >= image.shape[1] else cv2.INTER_AREA
    return cv2.resize(image, camera.known_size, interpolation=method)


def _scale(camera: Camera, depth: Array, smallest: float | None) -> float:
    """Return the factor by which a frame is reduced to its finest level."""
    usual, most = np.sqrt(np.array([USUAL_PIXELS, MAX_PIXELS]) / depth.size)
    readings = depth[::8, ::8][depth[::8, ::8] > 0]
    if smallest is None or not len(readings):
        return float(min(usual, 1))
    needed = NEEDED_SPAN * np.median(readings) / (smallest * camera.fx)
    return float(min(max(needed, usual), most, 1))


def _noise(depth: Array, focal: float) -> Array:
    """Return some depths, and the noise at each, from how far readings lie off straight lines."""
    lag = max(1, round(NOISE_ANGLE * focal))
    rows = [one[::5] for one in (depth, depth.T)]
    left, middle, right = (
        np.concatenate([one[:, start : start - 2 * lag - 1 : 3].ravel() for one in rows])
        for start in (0, lag, 2 * lag)
    )
    is_read = (left > 0) & (middle > 0) & (right > 0)
    left, middle, right = left[is_read], middle[is_read], right[is_read]
    if len(middle) < 10 * NOISE_BINS:
        return np.array([[1.0], [0.0]])
    # It is the inverse of depth that is linear along a plane.
    bends = np.abs(middle - 2 * left * right / (left + right))
    bins = np.array_split(np.argsort(middle, kind="stable"), NOISE_BINS)
    # Edges and curves give the large bends. Normal noise gives the smaller 60% a mean of half a
    # standard deviation, and unlike a median, a mean is not zero where depth comes in steps.
    smaller = [np.sort(bends[one])[: int(0.6 * len(one))].mean() for one in bins]
    depths = np.array([middle[one[len(one) // 2]] for one in bins], float)
    # A heap fills some bins with edges. Noise grows with the square of depth at most, and does not
    # fall, so each bin sets a limit for all others.
    limits = 2 * np.array(smaller) * np.maximum(depths[:, None] / depths, 1) ** 2
    return np.array([depths, np.quantile(limits, 0.25, axis=1)])


def filled_depth(depth: Array) -> tuple[Array, Array]:
    """Return the nearest reading to each pixel, and how many pixels away it is."""
    holes = depth <= 0
    if holes.all():
        return np.ones_like(depth), np.full_like(depth, np.inf)
    distances, nearest = cv2.distanceTransformWithLabels(
        holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return depth[~holes].take(np.asarray(nearest, np.int32) - 1), distances
