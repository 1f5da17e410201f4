"""From a rough position to a checked pose, with the refiner and PnP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import angle_between, nearest_rotation, rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.pnp import solve_pnp
from afpose_core.models.manifest import ObjectRecord
from afpose_core.networks import refiner
from afpose_core.networks.graph import Runner
from afpose_core.networks.inputs import standardise
from afpose_core.networks.refiner import Refiner

MIN_CELLS = 20
# Surface points that miss by this share of the diameter give a score of one half.
AGREEMENT = 0.035
HOPELESS_SCORE = 0.1
MAX_AIMS = 5
# The crops that are averaged, as a roll in radians and a zoom.
LOOKS = ((-0.08, 1.04), (0.08, 0.98))


@dataclass(frozen=True, eq=False)
class Fit:
    """A pose, its centre in the camera's frame, and how well the image supports it.

    `covariance` is PnP's own, which is far too small because neighbouring cells share their
    errors. It is over a shift in metres and a turn about the centre, in the camera's axes.
    """

    pose: Pose
    centre: Array
    score: float
    covariance: Array


class ObjectRefiner:
    """Refines the poses of one of a model's objects."""

    def __init__(self, architecture: Refiner, run: Runner, record: ObjectRecord, kind: int) -> None:
        self.architecture, self.run, self.record, self.kind = architecture, run, record, kind
        self.diameter, self.centre = record.known_diameter, record.centre
        self.symmetries = record.symmetries.as_symmetries()

    def view(
        self, centre: Array, rotation: Array | None = None, *, roll: float = 0.0, zoom: float = 1.0
    ) -> View:
        """Aim a crop at a centre. Given the object's rotation, turn the crop to show it upright."""
        if rotation is not None:
            along_the_ray = rotation_towards(centre).T @ rotation
            roll += self.symmetries.lean(along_the_ray, np.array(self.record.up))
        span = self.architecture.crop_diameters * self.diameter / zoom
        return View.from_target(centre, span=span, pixels=self.architecture.crop_pixels, roll=roll)

    def fit(self, image: Image, camera: Camera, view: View) -> Fit | None:
        """Fit a pose to one crop, unless it shows too little of the object."""
        dense = self.run(standardise(view.from_frame(image, camera)))["dense"]
        dense = dense.reshape(len(dense), -1, refiner.CHANNELS)[:, self.kind]
        cells = np.flatnonzero(dense[:, refiner.MASK_LOGIT] > 0)
        if len(cells) < MIN_CELLS:
            return None
        dense, grid = dense[cells].astype(float), view.camera.resized(self.architecture.grid_size)
        rays = (np.column_stack(np.divmod(cells, grid.known_size[0])[::-1]) - grid.cx) / grid.fx
        errors = np.exp(dense[:, refiner.LOG_ERROR]) * refiner.ERROR_UNIT
        trust = expit(dense[:, refiner.MASK_LOGIT]) ** 2
        points = dense[:, refiner.COORDINATES] * refiner.COORDINATE_UNIT
        solution = solve_pnp(points, rays, errors, trust)
        if solution is None or solution.pose.translation[2] < 0.6:
            return None
        # Points can agree with each other and still be guesses, so predicted errors count too.
        support = 0.5 ** ((solution.residuals**2 + errors**2) / AGREEMENT**2)
        turn = view.camera_from_view
        rotation = turn @ solution.pose.rotation
        centre = turn @ solution.pose.translation * self.diameter
        to_camera = np.kron(np.diag([self.diameter, 1]), turn)
        return Fit(
            Pose(rotation, centre - rotation @ self.centre),
            centre,
            float(np.average(support, weights=trust)),
            to_camera @ np.linalg.inv(solution.information) @ to_camera.T,
        )

    def follow(
        self, image: Image, camera: Camera, centre: Array, rotation: Array | None = None
    ) -> Fit | None:
        """Aim crops at each new estimate until an upright one turns out to have been aimed well."""
        for _ in range(MAX_AIMS):
            fit = self.fit(image, camera, self.view(centre, rotation))
            if fit is None or fit.score < HOPELESS_SCORE:
                return None
            distance = np.linalg.norm(fit.centre)
            sideways = np.linalg.norm(centre * distance / np.linalg.norm(centre) - fit.centre)
            along = abs(np.linalg.norm(centre) / distance - 1)
            if rotation is not None and sideways < 0.06 * self.diameter and along < 0.08:
                return fit
            centre, rotation = fit.centre, fit.pose.rotation
        return None

    def refine(self, image: Image, camera: Camera, centre: Array) -> Fit | None:
        """Follow a rough position, then average differently framed crops, which must agree."""
        first = self.follow(image, camera, centre)
        if first is None:
            return None
        fits = [first]
        for roll, zoom in LOOKS:
            view = self.view(first.centre, first.pose.rotation, roll=roll, zoom=zoom)
            fit = self.fit(image, camera, view)
            if fit is None:
                return None
            fits.append(replace(fit, pose=self.symmetries.closest(fit.pose, first.pose)))
        return self._combine(fits)

    def _combine(self, fits: Sequence[Fit]) -> Fit:
        rotation = nearest_rotation(np.mean([fit.pose.rotation for fit in fits], axis=0))
        centre = np.mean([fit.pose.apply(self.centre) for fit in fits], axis=0)
        # A typical surface point lies a third of a diameter from the centre.
        turns = [angle_between(fit.pose.rotation, rotation) / 3 for fit in fits]
        shifts = [np.linalg.norm(fit.centre - centre) / np.linalg.norm(centre) / 2 for fit in fits]
        agreement = 0.5 ** (np.mean(np.square(turns) + np.square(shifts)) / AGREEMENT**2)
        return Fit(
            Pose(rotation, centre - rotation @ self.centre),
            centre,
            float(np.mean([fit.score for fit in fits]) * agreement),
            np.mean([fit.covariance for fit in fits], axis=0),
        )
