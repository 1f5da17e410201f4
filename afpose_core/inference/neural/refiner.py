"""From a rough position to a pose, with the refiner's surface points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array, Image, image_size
from afpose_core.geometry.body import Body
from afpose_core.geometry.camera import MIN_FOCAL_LENGTH
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.geometry.warping import reproject
from afpose_core.networks import refiner
from afpose_core.networks.graph import Runner
from afpose_core.networks.inputs import standardise
from afpose_core.networks.refiner import Refiner
from afpose_core.observation import Observation
from afpose_core.solving.points import SurfacePoints
from afpose_core.solving.solver import Belief, solve

MIN_CELLS = 20
MIN_DISTANCE_DIAMETERS = 0.6
# Residuals of this share of the diameter give a support of one half.
HALF_SUPPORT = 0.035
# If a mesh will correct the pose, a crop with `CLEAR_SUPPORT` need not be rolled or repeated.
MIN_SUPPORT, CLEAR_SUPPORT = 0.1, 0.91
MAX_AIMS = 5
# The further crops of a detection, as a roll in radians and a zoom. The refiner is biased towards
# the distance that it was aimed at, so the zooms must average to one.
FRAMINGS = ((-0.08, 1.04), (0.08, 0.97), (-0.2, 0.93), (0.2, 1.07))


@dataclass(frozen=True, eq=False)
class Correspondences:
    """The surface points that the refiner sees in one crop, and the pose that fits them.

    `mask` is each cell's probability of showing the object. `support`, from 0 to 1, tells how well
    the points agree with the pose of `belief`. `normalised_residual` is their residual over their
    predicted error, which is larger in a scene unlike those of training.
    """

    view: View
    crop: Image
    mask: Array
    points: SurfacePoints
    belief: Belief
    support: float
    normalised_residual: float

    @property
    def is_clear(self) -> bool:
        return self.support > CLEAR_SUPPORT

    def shows(self, points: Array) -> Array:
        """Return the mask where some points (n, 3) of the camera's frame lie in the crop."""
        if not len(points):
            return np.empty(0)
        cells = self.view.camera.resized(image_size(self.mask))
        places = cells.project(points @ self.view.camera_from_view).astype(np.float32)
        return np.asarray(cv2.remap(self.mask, places[None], None, cv2.INTER_LINEAR)[0])

    def mask_in(self, view: View) -> Array:
        """Return the mask as another view of the same frame shows it."""
        cells = self.view.camera.resized(image_size(self.mask))
        own_from_other = self.view.camera_from_view.T @ view.camera_from_view
        return reproject(self.mask, cells, view.camera, own_from_other)


class BodyRefiner:
    """Runs the refiner for one of a model's objects, which is its class number `kind`."""

    def __init__(self, architecture: Refiner, run: Runner, body: Body, kind: int) -> None:
        self.architecture, self.run, self.body, self.kind = architecture, run, body, kind
        # Any nearer, and a crop would be too wide for a pinhole.
        widest = 1.1 * MIN_FOCAL_LENGTH * architecture.crop_diameters / architecture.grid_size[0]
        self.nearest = max(MIN_DISTANCE_DIAMETERS, widest) * body.diameter

    def view(
        self, centre: Array, rotation: Array | None = None, *, roll: float = 0.0, zoom: float = 1.0
    ) -> View:
        """Aim a crop at a centre. Given the object's rotation, roll the crop to show it upright."""
        if rotation is not None:
            roll += self.body.symmetries.roll(rotation_towards(centre).T @ rotation, self.body.up)
        span = self.architecture.crop_diameters * self.body.diameter / zoom
        return View.from_target(centre, span=span, pixels=self.architecture.crop_pixels, roll=roll)

    def match(self, observation: Observation, view: View) -> Correspondences | None:
        """Fit a pose to one crop, unless it shows too little of the object."""
        crop, diameter = observation.seen_by(view), self.body.diameter
        dense = self.run(standardise(crop))["dense"]
        dense = dense.reshape(len(dense), -1, refiner.CHANNELS)[:, self.kind]
        mask = expit(dense[:, refiner.MASK_LOGIT])
        cells = np.flatnonzero(mask > 0.5)
        if len(cells) < MIN_CELLS:
            return None
        dense, grid = dense[cells].astype(float), view.camera.resized(self.architecture.grid_size)
        # With AVX-512, the last bit of a column's `exp` depends on its address. A copy's does not.
        errors = np.exp(dense[:, refiner.LOG_ERROR].copy()) * (refiner.ERROR_UNIT * diameter)
        points = SurfacePoints(
            dense[:, refiner.COORDINATES] * (refiner.COORDINATE_UNIT * diameter),
            (np.column_stack(np.divmod(cells, grid.known_size[0])[::-1]) - grid.cx) / grid.fx,
            errors,
            mask[cells].astype(float) ** 2,
            view.camera_from_view,
        )
        if (start := points.first_guess()) is None:
            return None
        belief = solve([points], start)
        distance = belief.pose.translation @ view.camera_from_view[:, 2]
        if not distance > self.nearest:
            return None
        # Points can agree with each other and still be guesses, so predicted errors count too.
        residuals = points.residuals(belief.pose)
        squares = residuals**2 + points.errors**2
        support = 0.5 ** (squares / (HALF_SUPPORT * diameter) ** 2) @ points.trust
        mask = mask.reshape(self.architecture.grid_size)
        normalised_residual = float(np.mean(residuals / points.errors))
        return Correspondences(
            view,
            crop,
            mask,
            points,
            belief,
            float(support / points.trust.sum()),
            normalised_residual,
        )

    def follow(
        self, observation: Observation, centre: Array, rotation: Array | None = None
    ) -> Correspondences | None:
        """Aim crops at each new estimate until an upright or clear one is centred on its result."""
        centre = centre * max(1, self.nearest / np.linalg.norm(centre))
        for _ in range(MAX_AIMS):
            matched = self.match(observation, self.view(centre, rotation))
            if matched is None or matched.support < MIN_SUPPORT:
                return None
            found = matched.belief.pose
            ratio = np.linalg.norm(centre) / np.linalg.norm(found.translation)
            sideways = np.linalg.norm(centre / ratio - found.translation) / self.body.diameter
            is_clear = matched.is_clear and self.body.mesh is not None
            if (rotation is not None or is_clear) and sideways < 0.06 and abs(ratio - 1) < 0.08:
                return matched
            centre, rotation = found.translation, found.rotation
        return None

    def reframed(self, observation: Observation, first: Correspondences) -> list[Correspondences]:
        """Return the first crop and those of `FRAMINGS`, or none unless all show the object."""
        crops, found = [first], first.belief.pose
        for roll, zoom in FRAMINGS:
            view = self.view(found.translation, found.rotation, roll=roll, zoom=zoom)
            if (matched := self.match(observation, view)) is None:
                return []
            equivalent = self.body.nearest_equivalent(matched.belief.pose, found)
            crops.append(replace(matched, belief=replace(matched.belief, pose=equivalent)))
        return crops


def pooled(crops: Sequence[Correspondences]) -> Belief:
    """Average crops of one frame. They share their errors, so their information does not add."""
    if len(crops) == 1:
        return crops[0].belief
    total = solve([matched.belief for matched in crops], crops[0].belief.pose)
    return Belief(total.pose, total.information / len(crops))
