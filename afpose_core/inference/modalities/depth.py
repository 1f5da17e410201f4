"""Evidence from depth about a network's pose. Depth corrects the pose, or disproves it.

Missing depth says nothing. But where the image shows the object, nothing can hide it, so good
readings there must lie on its surface.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.inference.diagnosis.causes import Cause
from afpose_core.inference.diagnosis.units import MAX_FOCAL_ERROR, unit_fault
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import render
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray, mahalanobis_squared
from afpose_core.solving.depth import TOLERANCE, DepthPoints, sensor_noise, shared_error
from afpose_core.solving.solver import fuse

RENDER_PIXELS, SURFACE_POINTS, MIN_POINTS = 56, 400, 15
MIN_INLIER_SHARE = 0.45
# In diameters: how far the refiner's points are off along their rays, and how far a surface may
# be from the object's centre if nothing tells its shape.
REFINER_SHAPE_ERROR, UNKNOWN_SHAPE_ERROR = 0.02, 0.5
# Depth may move a pose along the ray by this many standard deviations.
MAX_CORRECTION = 4.0
# How many times too large depth is when its unit is mistaken: by powers of ten, by an inch, and
# by the quarters and fifths of a millimetre that some cameras and datasets use.
UNIT_FACTORS = np.array([1000, 100, 25.4, 10, 5, 4, 0.1, 1 / 25.4, 0.01, 0.001])
# Depth is flat if its relief is under this share of the object's, where that exceeds the noise.
FLAT_SHARE = 0.4
DISC = np.array([(x, y, 0) for x in range(-4, 5) for y in range(-4, 5) if x * x + y * y < 17]) / 40

NO_READINGS = "it has no readings on the object"
NO_SHAPE = "a model without a refiner needs a mesh to use it"
HIDDEN = "something hides the object in it"
FLAT = "depth shows a flat surface there, so it is a picture of the object"
OTHER_SHAPE = (
    "depth shows another shape there: check the camera's calibration, and that depth is registered "
    "to the image"
)


class DepthModality:
    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        if (depth := observation.depth) is None:
            return hypothesis
        surface = _VisibleSurface.from_hypothesis(depth, hypothesis)
        if not surface.has_readings_in_the_middle(hypothesis.pose):
            return replace(hypothesis, depth_fault=NO_READINGS)
        if not (result := surface.fitted(hypothesis)).reason:
            return result
        ratio = surface.distance_ratio(hypothesis.pose)
        factor = UNIT_FACTORS[np.abs(np.log(UNIT_FACTORS / ratio)).argmin()]
        if abs(np.log(factor / ratio)) > 0.2:
            return result
        rescaled = replace(surface.points, depth=replace(depth, metres=depth.metres / factor))
        if (again := replace(surface, points=rescaled).fitted(hypothesis)).reason:
            return hypothesis.rejected(again.reason if again.reason == FLAT else result.reason)
        distance = float(hypothesis.pose.translation[2] * factor)
        fault = unit_fault(float(factor), hypothesis.body, depth, distance)
        # If the mesh is at fault, so is the distance that the image gives.
        if fault.cause is Cause.MESH_UNIT:
            return hypothesis.rejected(fault.sentence)
        return replace(hypothesis, depth_fault=fault.sentence)


@dataclass(frozen=True, eq=False)
class _VisibleSurface:
    """Points of the object's near side, and which of them the image shows.

    They are good to `shape_error` diameters along their rays.
    """

    points: DepthPoints
    shown: Array
    shape_error: float

    @classmethod
    def from_hypothesis(cls, depth: DepthImage, hypothesis: Hypothesis) -> _VisibleSurface:
        body, pose, shape_error = hypothesis.body, hypothesis.pose, 0.0
        crop = hypothesis.crops[0] if hypothesis.crops else None
        if body.mesh is not None:
            points, normals = render(body, pose, RENDER_PIXELS).surface(SURFACE_POINTS)
            shown = crop.shows(points) > 0.5 if crop else np.ones(len(points), bool)
        elif crop is not None:
            rays, shape_error = crop.points.unit_rays(), REFINER_SHAPE_ERROR
            points = rays * np.linalg.norm(pose.apply(crop.points.points), axis=1, keepdims=True)
            normals, shown = -rays, crop.points.trust > 0.8
        else:
            axes, shape_error = rotation_towards(pose.translation), UNKNOWN_SHAPE_ERROR
            points = pose.translation + DISC @ axes.T * body.diameter
            normals, shown = np.tile(-axes[:, 2], (len(DISC), 1)), np.ones(len(DISC), bool)
        distance = float(np.linalg.norm(pose.translation))
        noise = float(np.hypot(sensor_noise(distance), shape_error * body.diameter))
        return cls(
            DepthPoints.from_surface(depth, pose, points, normals, noise), shown, shape_error
        )

    def fitted(self, hypothesis: Hypothesis) -> Hypothesis:
        """Slide the pose along the ray to the readings, and then fit it to them."""
        prior, surface, shown = hypothesis.belief, self.points, self.shown
        centre, diameter = prior.pose.translation, hypothesis.body.diameter
        distance, residuals = float(np.linalg.norm(centre)), surface.residuals(prior.pose)[shown]
        residuals, ray = np.sort(residuals[np.isfinite(residuals)]), centre / distance
        if len(residuals) < MIN_POINTS:
            return replace(hypothesis, depth_fault=NO_READINGS)
        deviation = float(np.hypot(np.sqrt(ray @ prior.covariance[:3, :3] @ ray), 0.01 * distance))
        if self.shape_error == UNKNOWN_SHAPE_ERROR:
            if np.abs(residuals).min() < surface.noise + MAX_CORRECTION * deviation:
                return replace(hypothesis, depth_fault=NO_SHAPE)
            return hypothesis.rejected(self._other_distance(prior.pose))
        slide = _likeliest_slide(residuals, deviation, 2 * TOLERANCE * surface.noise)
        if slide is None:
            return hypothesis.rejected(self._other_distance(prior.pose))
        shape = along_the_ray(centre, (np.array([0, diameter, 8, 8]) * self.shape_error) ** 2)
        shared = shared_error(surface.depth, centre) + shape
        trusted = replace(surface, points=surface.points[shown], normals=surface.normals[shown])
        start = Pose(prior.pose.rotation, centre + slide * ray)
        belief, own = fuse(prior, trusted, shared, start=start)
        residuals = surface.residuals(own) / (TOLERANCE * surface.noise)
        on, beyond, read = np.abs(residuals) < 1, residuals > 1, np.isfinite(residuals)
        if self._is_flat(own):
            return hypothesis.rejected(FLAT)
        if (inliers := (on & shown).sum()) < max(
            MIN_POINTS, MIN_INLIER_SHARE * (read & shown).sum()
        ):
            # Depth is taken from another place and time, so it may show an occluder a little
            # further over the object than the image does.
            if inliers >= MIN_POINTS and (residuals < -1)[shown].sum() > 2 * beyond[shown].sum():
                return replace(hypothesis, depth_fault=HIDDEN)
            return hypothesis.rejected(OTHER_SHAPE)
        correction = mahalanobis_squared(own.log_from(prior.pose), prior.covariance + shared)
        features = {
            "depth_outliers": float(1 - inliers / (read & shown).sum()),
            "depth_seen_through": float(beyond.sum() / (beyond | on).sum()),
            "depth_unmatched": float(-np.log(on.mean())),
            "depth_correction": float(np.log1p(correction / 6)),
        }
        updated = hypothesis.with_term("depth", belief, features)
        return replace(updated, influence=belief.covariance @ prior.information)

    def has_readings_in_the_middle(self, pose: Pose) -> bool:
        """Readings at the rim alone may be of what lies beside a black or shiny object."""
        if len(placed := pose.apply(self.points.points[self.shown])) < MIN_POINTS:
            return False
        rays = placed / np.linalg.norm(placed, axis=1, keepdims=True)
        distances = cdist(rays, rays)
        neighbours = (distances < 0.2 * distances.max()).sum(axis=1)
        middle = neighbours >= np.quantile(neighbours, 0.7)
        return bool(np.isfinite(self.points.residuals(pose)[self.shown][middle]).mean() > 0.15)

    def distance_ratio(self, pose: Pose) -> float:
        """Return how many times as far as the pose the readings are."""
        ranges = np.linalg.norm(pose.apply(self.points.points), axis=1)
        return float(1 + np.nanmedian((self.points.residuals(pose) / ranges)[self.shown]))

    def _other_distance(self, pose: Pose) -> str:
        ratio = self.distance_ratio(pose)
        suspect = "the focal length in the camera's calibration"
        if not 1 / MAX_FOCAL_ERROR < ratio < MAX_FOCAL_ERROR:
            suspect = "--depth-unit and the mesh's --units"
        return (
            f"depth puts it {ratio:.3g} times as far away as its size in the image does: check "
            f"{suspect}, unless this is a picture of the object or a copy of another size"
        )

    def _is_flat(self, pose: Pose) -> bool:
        """Tell whether the readings lie on a plane, although the object's surface does not."""
        placed = pose.apply(self.points.points[self.shown])
        readings = self.points.depth.measure(placed)
        # Readings well in front of the surface are of an occluder, unless they are the most.
        used = readings[:, 2] > placed[:, 2] - 2 * TOLERANCE * self.points.noise
        if used.sum() < 0.5 * (read := np.isfinite(readings[:, 2])).sum():
            used = read
        if used.sum() < MIN_POINTS:
            return False
        expected, measured = _relief(placed[used]), _relief(readings[used])
        is_resolved = expected > 0.5 * sensor_noise(float(np.linalg.norm(pose.translation)))
        return bool(is_resolved and measured < FLAT_SHARE * expected)


def _relief(points: Array) -> float:
    """Return the mean distance of points (n, 3) from their best plane."""
    offsets = points - points.mean(axis=0)
    return float(np.abs(offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, 0]).mean())


def _likeliest_slide(residuals: Array, deviation: float, width: float) -> float | None:
    """Return the move along the ray that most of the sorted residuals agree on, if plausible."""
    agreeing = np.searchsorted(residuals, residuals + width)
    agreeing -= np.searchsorted(residuals, residuals - width)
    weights = agreeing / (1 + (residuals / deviation / 3) ** 2)
    weights *= abs(residuals) < MAX_CORRECTION * deviation
    best = int(weights.argmax())
    if not weights[best] or agreeing[best] < MIN_POINTS:
        return None
    return float(np.median(residuals[np.abs(residuals - residuals[best]) < width]))
