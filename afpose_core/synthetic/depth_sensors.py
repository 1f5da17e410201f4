"""Turning exact depth into what four kinds of depth sensor would measure."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from afpose_core.arrays import Array, Mask, Size, image_size
from afpose_core.geometry import Camera
from afpose_core.render.layers import smooth_noise
from afpose_core.synthetic.rendering import Surfaces

# For each kind, the range from which each of `DepthSensor`'s numbers is drawn.
SENSOR_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "structured_light": {
        "nearest": (0.55, 0.7), "farthest": (0.9, 1.3), "noise": (0.0008, 0.0018),
        "noise_power": (2, 2), "grain": (1.0, 2.5), "step": (0.002, 0.003), "blur": (1.2, 2.5),
        "blur_reach": (0.006, 0.015), "fattening": (0, 2), "raggedness": (0.6, 1.5),
        "baseline": (0.025, 0.075), "edge_loss": (0, 0.8), "weakest": (0.03, 0.12),
        "warp": (0.001, 0.004), "misregistration": (0.3, 3),
    },
    "active_stereo": {
        "nearest": (0.25, 0.4), "farthest": (0.6, 0.9), "noise": (0.0015, 0.005),
        "noise_power": (2, 2), "grain": (2.5, 6), "step": (0.0005, 0.001), "blur": (2, 5),
        "blur_reach": (0.01, 0.03), "fattening": (0, 3), "raggedness": (0.8, 2.2),
        "baseline": (0.015, 0.055), "edge_loss": (0, 0.5), "weakest": (0.01, 0.08),
        "warp": (0.001, 0.006), "misregistration": (0.3, 3),
    },
    "time_of_flight": {
        "nearest": (0.35, 0.5), "farthest": (0.9, 1.3), "noise": (0.0008, 0.0025),
        "noise_power": (0.5, 1), "grain": (0.5, 1.2), "blur": (0.8, 1.5),
        "blur_reach": (0.005, 0.01), "mixing": (0.6, 1.4), "multipath": (0.1, 0.4),
        "baseline": (0.01, 0.035), "edge_loss": (0, 0.7), "weakest": (0.04, 0.16),
        "warp": (0.001, 0.004), "misregistration": (0.3, 2.5),
    },
    "industrial_scanner": {
        "nearest": (0.35, 0.6), "farthest": (1.0, 1.6), "noise": (0.0001, 0.0006),
        "noise_power": (1, 2), "grain": (0.4, 0.9), "blur": (0.3, 0.8),
        "blur_reach": (0.001, 0.002), "baseline": (0.06, 0.2), "edge_loss": (0, 0.6),
        "weakest": (0.03, 0.15), "warp": (0, 0.0005), "misregistration": (0, 0.7),
    },
}  # fmt: skip


@dataclass(frozen=True)
class DepthSensor:
    """A sensor's faults. The default has none. Lengths are metres, unless said to be pixels."""

    kind: str = "exact"
    nearest: float = 0.0
    farthest: float = np.inf
    """The distances between which it would be mounted."""
    noise: float = 0.0
    """The standard deviation at 1 m. It grows with distance to the `noise_power`."""
    noise_power: float = 2.0
    grain: float = 0.5
    """The pixels over which noise is correlated."""
    step: float = 0.0
    """The depth between two levels of disparity, at 1 m."""
    blur: float = 0.0
    """The pixels over which steps lower than `blur_reach` are smoothed."""
    blur_reach: float = 0.0
    mixing: float = 0.0
    """The pixels over which all steps are mixed, which gives flying pixels."""
    fattening: float = 0.0
    """The pixels by which near things grow."""
    raggedness: float = 0.0
    """The pixels by which outlines wander."""
    multipath: float = 0.0
    """How much deeper a hollow seems, as a share of its depth."""
    baseline: float = 0.0
    """The projector's place along x. What it cannot light has no reading."""
    edge_loss: float = 0.0
    """The share of the pixels at high steps that have no reading."""
    weakest: float = 0.0
    """The least returned light that gives a reading. White that faces the sensor returns 1."""
    warp: float = 0.0
    """The slow error across the image, as a share of the distance."""
    misregistration: float = 0.0
    """The pixels by which depth lies beside colour."""

    @classmethod
    def random(cls, rng: Generator, kind: str | None = None) -> DepthSensor:
        kind = kind or str(rng.choice(list(SENSOR_RANGES), p=(0.27, 0.33, 0.15, 0.25)))
        numbers = {name: rng.uniform(*span) for name, span in SENSOR_RANGES[kind].items()}
        numbers["baseline"] *= rng.choice([-1, 1])
        return cls(kind, **numbers)

    def measure(self, seen: Surfaces, camera: Camera, rng: Generator) -> Array:
        """Return depth in metres, with 0 where there is no reading."""
        size = image_size(seen.depth)
        depth = np.where(seen.depth > 0, seen.depth, seen.depth.max()).astype("f")
        signal = _returned_light(seen, camera)
        speckle = _grain(rng, size, 1 + self.grain) + _grain(rng, size, 12)
        is_weak = signal * np.exp(0.25 * speckle) < self.weakest
        is_lost = (seen.depth == 0) | is_weak | self._shadows(depth, camera)
        depth = self._smeared(depth)
        steps = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        chance = 0.5 + 0.3 * _grain(rng, size, 1 + self.grain)
        is_lost |= (steps > 10 * depth / camera.fx + self.blur_reach) & (
            chance.clip(0) < self.edge_loss
        )
        depth = self._noisy(depth, signal, rng)
        depth[is_lost] = 0
        return self._displaced(depth, camera, rng)

    def _shadows(self, depth: Array, camera: Camera) -> Mask:
        """Tell which pixels the projector cannot see: those that a nearer one overtakes."""
        order = np.s_[:, :: 1 if self.baseline < 0 else -1]
        columns = np.arange(depth.shape[1]) + camera.fx * abs(self.baseline) / depth[order]
        return np.asarray((np.maximum.accumulate(columns, axis=1) > columns + 0.5)[order])

    def _smeared(self, depth: Array) -> Array:
        if radius := round(self.fattening):
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
            depth = cv2.erode(depth, disc)
        if self.multipath:
            hollows = (depth - cv2.blur(depth, (31, 31))).clip(0, 0.015)
            depth = depth + self.multipath * cv2.blur(hollows, (7, 7))
        if self.blur:
            depth = cv2.bilateralFilter(depth, 0, self.blur_reach, self.blur)
        return cv2.GaussianBlur(depth, (0, 0), self.mixing) if self.mixing else depth

    def _noisy(self, depth: Array, signal: Array, rng: Generator) -> Array:
        size = image_size(depth)
        noise = 0.9 * _grain(rng, size, self.grain) + 0.35 * _grain(rng, size, 4 * self.grain)
        weakness = (0.4 / (cv2.blur(signal, (5, 5)) + 0.01)).clip(0.7, 6) ** 0.5
        depth = depth + self.noise * depth**self.noise_power * weakness * noise
        depth *= 1 + self.warp * smooth_noise(rng, size, 3)
        if self.step:
            # Each band of columns rounds its disparity a little differently.
            bands = np.repeat(rng.uniform(-0.3, 0.3, size[0] // 16 + 1), 16)[: size[0]]
            depth = 1 / (self.step * np.round(1 / (depth * self.step) + bands).clip(1))
        return np.asarray(depth, np.float32)

    def _displaced(self, depth: Array, camera: Camera, rng: Generator) -> Array:
        size, angle = image_size(depth), rng.uniform(0, 2 * np.pi)
        pixels = camera.pixel_grid().astype("f")
        zoom = rng.normal(0, self.misregistration / size[0])
        for axis, share in enumerate((np.cos(angle), np.sin(angle))):
            pixels[..., axis] += zoom * (pixels[..., axis] - size[axis] / 2)
            pixels[..., axis] += self.misregistration * share
            pixels[..., axis] += self.raggedness * _grain(rng, size, 1 + self.grain / 2)
        return np.asarray(cv2.remap(depth, pixels[..., 0], pixels[..., 1], cv2.INTER_NEAREST))


def _returned_light(seen: Surfaces, camera: Camera) -> Array:
    """Dark and grazing surfaces send little back, and so does metal that faces elsewhere."""
    width, height = camera.known_size
    x = ((np.arange(width) - camera.cx) / camera.fx).astype("f")
    y = ((np.arange(height) - camera.cy) / camera.fy).astype("f")[:, None]
    along = seen.normals[..., 0] * x + seen.normals[..., 1] * y + seen.normals[..., 2]
    facing, metal = np.abs(along) / np.sqrt(x * x + y * y + 1), seen.finish[..., 1]
    # Most dyes are pale in infrared light, but black is not.
    brightest = np.maximum(
        np.maximum(seen.albedo[..., 0], seen.albedo[..., 1]), seen.albedo[..., 2]
    )
    return np.asarray((0.1 + 0.9 * np.sqrt(brightest)) * facing * (1 - metal + metal * facing**4))


def _grain(rng: Generator, size: Size, pixels: float) -> Array:
    """Return noise of unit standard deviation, correlated over about that many pixels."""
    shape = [max(2, round(side / max(1, 2 * pixels))) for side in size[::-1]]
    noise = cv2.resize(rng.standard_normal(shape, np.float32), size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(noise / noise[::4, ::4].std())
