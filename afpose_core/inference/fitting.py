"""Adding what the object's shape tells to a network's pose: from depth, or else from contours."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.depth_fitting import DepthFit, fit_depth
from afpose_core.inference.refining import Look
from afpose_core.observation import Observation
from afpose_core.render.simplify import simplified
from afpose_core.solving.contours import Contours
from afpose_core.solving.depth import DepthPoints, sensor_noise
from afpose_core.solving.rendering import Rendering
from afpose_core.solving.solver import Belief, fuse

TRIANGLES = 5000
DEPTH_PIXELS, DEPTH_POINTS = 56, 400
OUTLINE_PIXELS, OUTLINE_POINTS, MIN_OUTLINE_POINTS = 224, 160, 12
# In diameters: how far the refiner's points are off along their rays, and how far inside the
# outline its mask is read.
REFINER_SHAPE_ERROR, INSET = 0.02, 0.04


@dataclass(frozen=True, eq=False)
class Fit:
    """A belief, the `evidence` that was added to reach it, and cues to how well that agreed."""

    belief: Belief
    evidence: tuple[str, ...] = ()
    cues: dict[str, float] = field(default_factory=dict)
    depth_fault: str = ""
    influence: Array | None = None


class ShapeFitter:
    def __init__(self, body: Body, *, contours: bool = True) -> None:
        self.body, self.contours = body, contours

    @cached_property
    def mesh(self) -> Mesh | None:
        """The body's mesh about its centre, and light enough to render for every frame."""
        if self.body.mesh is None:
            return None
        light = simplified(Mesh(self.body.mesh.vertices, self.body.mesh.faces), triangles=TRIANGLES)
        return Mesh(light.vertices - self.body.centre, light.faces)

    def fit(self, observation: Observation, prior: Belief, look: Look | None) -> Fit:
        """Without a `look`, all of the object is taken to show, and only depth is used."""
        fault = ""
        if observation.depth is not None:
            found = self._depth(observation.depth, prior, look)
            if found.belief is not None:
                return Fit(
                    found.belief,
                    ("depth",),
                    found.cues,
                    "",
                    found.belief.covariance @ prior.information,
                )
            fault = found.fault
        if self.contours and self.mesh is not None and look is not None:
            return self._contours(observation, self.mesh, prior, look, fault)
        return Fit(prior, depth_fault=fault)

    def _depth(self, depth: DepthImage, prior: Belief, look: Look | None) -> DepthFit:
        pose, diameter, shape_error = prior.pose, self.body.diameter, 0.0
        if self.mesh is not None:
            rendering = Rendering.from_pose(self.mesh, pose, diameter=diameter, pixels=DEPTH_PIXELS)
            points, normals = rendering.surface(DEPTH_POINTS)
            shown = look.shows(points) > 0.5 if look else np.ones(len(points), bool)
        elif look is not None:
            rays, shape_error = look.points.unit_rays(), REFINER_SHAPE_ERROR
            points = rays * np.linalg.norm(pose.apply(look.points.points), axis=1, keepdims=True)
            normals, shown = -rays, look.points.trust > 0.8
        else:
            return DepthFit(fault="a model without a refiner needs a mesh to use it")
        noise = np.hypot(
            sensor_noise(float(np.linalg.norm(pose.translation))), shape_error * diameter
        )
        surface = DepthPoints.from_surface(depth, pose, points, normals, noise)
        return fit_depth(prior, surface, shown, diameter=diameter, shape_error=shape_error)

    def _contours(
        self, observation: Observation, mesh: Mesh, prior: Belief, look: Look, fault: str
    ) -> Fit:
        diameter = self.body.diameter
        rendering = Rendering.from_pose(mesh, prior.pose, diameter=diameter, pixels=OUTLINE_PIXELS)
        points, outward = rendering.outline(OUTLINE_POINTS)
        shown: Array = look.shows(points - INSET * diameter * outward) > 0.5
        contours = Contours.from_outline(
            observation, prior.pose, points[shown], outward[shown], diameter=diameter
        )
        if contours is None or len(contours.points) < MIN_OUTLINE_POINTS:
            return Fit(prior, depth_fault=fault)
        belief, own = fuse(prior, contours, contours.shared, start=prior.pose, min_steps=3)
        agreement = contours.agreement(own)
        cues = {
            "outline_misfit": 1 - float(agreement.mean()),
            "outline_unconfirmed": -float(np.log((agreement.sum() + 1) / len(points))),
            "outline_beside_mask": _beside(rendering, look),
        }
        # Edges and the network read the same pixels, and are misled together, by a shadow or by
        # a neighbour. So contours move the pose, and never shrink its covariance.
        influence = belief.covariance @ prior.information
        return Fit(Belief(belief.pose, prior.information), ("contours",), cues, fault, influence)


def _beside(rendering: Rendering, look: Look) -> float:
    """Return the share of the refiner's mask that lies outside the mesh's silhouette."""
    covered = rendering.covers(look.points.unit_rays())
    return 1 - float(np.average(covered, weights=look.points.trust))
