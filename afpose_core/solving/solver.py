"""Gauss-Newton over a sum of evidence.

Gradients and information matrices are over the tangent vector of `Pose.retract`: a translation in
metres, then a rotation in radians about the pose's origin.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numba
import numpy as np

from afpose_core.arrays import Array, inverted
from afpose_core.geometry import Pose

MAX_STEPS = 8
# The solver stops at a step shorter than this many standard deviations.
CONVERGED_STEP = 0.15
FLOOR = 1e-6 * np.eye(6)


class Quadratic(NamedTuple):
    """A negative log likelihood near a pose: its gradient (6,) and information (6, 6)."""

    gradient: Array
    information: Array

    @classmethod
    def from_planes(
        cls, arms: Array, normals: Array, residuals: Array, weights: Array
    ) -> Quadratic:
        """Sum point-to-plane residuals. `arms` (n, 3) lead from the pose's origin to the points."""
        return cls(*_summed_planes(arms, normals, residuals, weights))

    def with_shared_error(self, shared: Array) -> Quadratic:
        """Allow for an error of covariance `shared` that no number of points can average away."""
        mixer = inverted(np.eye(6) + self.information @ shared)
        return Quadratic(mixer @ self.gradient, mixer @ self.information)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _summed_planes(
    arms: Array, normals: Array, residuals: Array, weights: Array
) -> tuple[Array, Array]:
    gradient, information = np.zeros(6), np.zeros((6, 6))
    for index in range(len(arms)):
        a, b, c = arms[index, 0], arms[index, 1], arms[index, 2]
        x, y, z = normals[index, 0], normals[index, 1], normals[index, 2]
        jacobian = x, y, z, b * z - c * y, c * x - a * z, a * y - b * x
        for i in range(6):
            gradient[i] += weights[index] * jacobian[i] * residuals[index]
            for j in range(6):
                information[i, j] += weights[index] * jacobian[i] * jacobian[j]
    return gradient, information


class Evidence(Protocol):
    def at(self, pose: Pose, step: int) -> Quadratic:
        """Linearise at a pose. Evidence that searches for its matches narrows with each `step`."""


@dataclass(frozen=True, eq=False)
class Joint:
    """The sum of several kinds of evidence. Kinds that share one error are fused as one."""

    parts: Sequence[Evidence]

    def at(self, pose: Pose, step: int) -> Quadratic:
        gradient, information = self.parts[0].at(pose, step)
        for one in self.parts[1:]:
            term = one.at(pose, step)
            gradient, information = gradient + term.gradient, information + term.information
        return Quadratic(gradient, information)


@dataclass(frozen=True, eq=False)
class Belief:
    """A Gaussian over poses. It is the solver's result, and as evidence it is a prior."""

    pose: Pose
    information: Array

    @classmethod
    def from_covariance(cls, pose: Pose, covariance: Array) -> Belief:
        return cls(pose, inverted(covariance))

    @cached_property
    def covariance(self) -> Array:
        covariance = inverted(self.information)
        return np.asarray((covariance + covariance.T) / 2)

    def at(self, pose: Pose, step: int) -> Quadratic:
        return Quadratic(self.information @ pose.log_from(self.pose), self.information)


def solve(evidence: Sequence[Evidence], start: Pose, *, min_steps: int = 1) -> Belief:
    """Return the pose that the evidence makes most likely, near `start`."""
    pose, joint = start, Joint(evidence)
    for step in range(MAX_STEPS):
        gradient, information = joint.at(pose, step)
        information = information + FLOOR
        update = -inverted(information) @ gradient
        pose = pose.retract(update)
        if step + 1 >= min_steps and not update @ information @ update > CONVERGED_STEP**2:
            break
    return Belief(pose, information)


def fuse(
    prior: Belief, evidence: Evidence, shared: Array, *, start: Pose, min_steps: int = 1
) -> tuple[Belief, Pose]:
    """Add evidence that is off as a whole, by an unknown error of covariance `shared`.

    Return the result, and the pose at which the evidence itself fits. It finds its matches there,
    which matters for a depth image that lies several pixels beside the colour.
    """
    loose = Belief.from_covariance(prior.pose, prior.covariance + shared)
    own = solve([loose, evidence], start, min_steps=min_steps).pose
    linearised = Linearised(own, evidence.at(own, MAX_STEPS)).with_shared_error(shared)
    return solve([prior, linearised], own), own


@dataclass(frozen=True, eq=False)
class Linearised:
    """Evidence that keeps the matches which it had at one pose."""

    pose: Pose
    quadratic: Quadratic

    def with_shared_error(self, shared: Array) -> Linearised:
        return Linearised(self.pose, self.quadratic.with_shared_error(shared))

    def at(self, pose: Pose, step: int) -> Quadratic:
        gradient, information = self.quadratic
        return Quadratic(gradient + information @ pose.log_from(self.pose), information)
