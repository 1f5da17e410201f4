"""Evidence about a pose that depth proposed: fitting the mesh, and comparing it with the frame."""

from dataclasses import replace

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities import comparing
from afpose_core.inference.modalities.depth import MIN_POINTS, RENDER_PIXELS, SURFACE_POINTS
from afpose_core.inference.shape import light_mesh, render
from afpose_core.matching.surface import Surface
from afpose_core.observation import Observation
from afpose_core.solving.contours import Contours
from afpose_core.solving.depth import DepthPoints, sensor_noise, shared_error
from afpose_core.solving.solver import Belief, fuse, solve

OUTLINE_PIXELS, OUTLINE_POINTS, ROUGH_POINTS = 128, 100, 150
ROUGH_NOISE, MIN_AGREEING = 0.03, 0.45
NO_FIT = "the mesh does not fit the depth there"


class SurfaceModality:
    def __init__(self, body: Body, *, contours: bool) -> None:
        self._cloud = Surface.from_mesh(light_mesh(body), body.diameter).cloud
        self._contours = contours

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        body, prior, depth = hypothesis.body, hypothesis.belief, observation.depth
        if depth is None:
            return hypothesis
        diameter, eye = body.diameter, prior.pose.inverse().translation
        cloud = self._cloud[self._cloud.normals @ eye > 0.25 * np.linalg.norm(eye)][:ROUGH_POINTS]
        if len(cloud) < MIN_POINTS or prior.pose.translation[2] < diameter / 2:
            return hypothesis.rejected(NO_FIT)
        rough = DepthPoints(depth, cloud.points, cloud.normals, ROUGH_NOISE * diameter)
        pose = solve([prior, rough], prior.pose).pose
        if not (np.abs(rough.residuals(pose)) < 2 * rough.noise).mean() > MIN_AGREEING:
            return hypothesis.rejected(NO_FIT)
        noise = sensor_noise(float(np.linalg.norm(pose.translation)))
        seen = render(body, pose, RENDER_PIXELS).surface(SURFACE_POINTS)
        surface = DepthPoints.from_surface(depth, pose, *seen, noise)
        shared = shared_error(depth, pose.translation)
        belief, own = fuse(Belief(pose, prior.information), surface, shared, start=pose)
        rendering = render(body, own, OUTLINE_PIXELS)
        surface = DepthPoints.from_surface(depth, own, *rendering.surface(SURFACE_POINTS), noise)
        points, outward = rendering.outline(OUTLINE_POINTS)
        confirmed = surface.points[np.abs(surface.residuals(own)) < 2 * noise]
        shown = ~((depth.measure(points) - points)[:, 2] < -comparing.STEP * diameter)
        clear = shown & ~rendering.covers(points + 4 * comparing.TAP * diameter * outward)
        if min(len(confirmed), 2 * int(clear.sum())) < MIN_POINTS:
            return hypothesis.rejected(NO_FIT)

        def in_image(at: Pose) -> dict[str, float]:
            motion = at @ own.inverse()
            outline = motion.apply(points[clear]), outward[clear] @ motion.rotation.T
            return comparing.image_cues(observation, *outline, at.apply(confirmed), diameter)

        features = comparing.surface_cues(surface, rendering, diameter)
        features |= comparing.outline_cues(depth, rendering, points, outward, diameter)
        slide = np.zeros(6)
        if hypothesis.prior_log_odds and (first := in_image(own))["askew"] > 0.5:
            slide[:3] = comparing.best_slide(observation, points[clear], outward[clear], diameter)
            then = in_image(own.retract(slide))
            gains = (first[name] - then[name] for name in ("askew", "blended"))
            slide *= np.dot((2.4, 7.4), list(gains)) > 1
            covariance = belief.covariance + np.outer(slide, slide) / 4
            belief = Belief.from_covariance(belief.pose.retract(slide), covariance)
        edges, features["no_edges"] = own.retract(slide), 1.0
        hypothesis = hypothesis.with_term("depth", belief, {})
        contours = Contours.from_outline(
            observation, edges, points[shown] + slide[:3], outward[shown], diameter=diameter
        )
        if contours is not None:
            refined, edges = fuse(belief, contours, contours.shared, start=edges, min_steps=3)
            features["no_edges"] -= float(contours.agreement(edges).sum() / len(points))
            if self._contours:
                belief = Belief(refined.pose, belief.information)
                hypothesis = hypothesis.with_term("contours", belief, {})
        return replace(
            hypothesis, features=features | in_image(edges), readings=own.apply(confirmed)
        )
