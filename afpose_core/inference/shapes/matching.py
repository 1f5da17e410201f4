"""Fitting a mesh to a frame, and telling whether it is really there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.rotations import angle_between
from afpose_core.inference.depth_fitting import MIN_POINTS, shared_error
from afpose_core.inference.detection import Detection
from afpose_core.inference.fitting import DEPTH_PIXELS, DEPTH_POINTS, Fit
from afpose_core.inference.shapes import comparing
from afpose_core.inference.shapes.proposals import Proposer, near
from afpose_core.inference.shapes.surface import Surface
from afpose_core.inference.steps import Steps
from afpose_core.inference.verification import as_detection
from afpose_core.models.error_model import general_scores
from afpose_core.observation import Observation
from afpose_core.render.simplify import simplified
from afpose_core.solving.contours import Contours
from afpose_core.solving.depth import DepthPoints, sensor_noise
from afpose_core.solving.rendering import Rendering
from afpose_core.solving.solver import Belief, fuse, solve

# The odds that a match is not of clutter, and that the best one at a place is not wrong.
ROUTE, BEST_ROUTE = "shape, any match", "shape, best match"
TRIANGLES, OUTLINE_PIXELS, OUTLINE_POINTS, ROUGH_POINTS = 3000, 128, 100, 150
# How far a proposal, or a track's last pose, may be off: in diameters, and in radians.
SHIFT, TURN = 0.15, 0.3
ROUGH_NOISE = 0.03
# The search ends after this many proposals in a row that show no new instance.
PATIENCE = 7
# A rough fit with less than this share of its points on the depth is not looked at closer.
MIN_AGREEING = 0.45
# A match with lower log odds than this, even if all its edges were found, gets no closer look.
HOPELESS = 2.0
# An outline this far askew is tried to the side, and stays there for this gain in log odds.
ASKEW, SLIDE_GAIN = 0.5, 1.0
# Poses closer than this, in diameters and in radians, are the same.
SAME_PLACE, SAME_TURN = 0.1, 0.35
# A match is of another thing if this share of its readings lies this many diameters from that.
CLAIMED_SHARE, CLAIM = 0.5, 0.06
LOOK_ALIKE_STEPS = 48
# A look-alike whose colours fit this much worse is e times less likely.
COLOUR_MARGIN = 0.012


@dataclass(frozen=True, eq=False)
class Match:
    """A fit, the `points` of it that depth confirms, and the log odds that it is not clutter.

    `confusion` is the log of how many look-alikes fit the colours as well.
    """

    fit: Fit
    points: Array
    log_odds: float
    colour_misfit: float
    confusion: float

    @property
    def merit(self) -> float:
        return self.log_odds - self.colour_misfit / (2 * COLOUR_MARGIN)

    @property
    def pose(self) -> Pose:
        return self.fit.belief.pose


class ShapeMatcher:
    """`look_alikes` are symmetries of the shape that only the mesh's colours tell apart."""

    def __init__(
        self, body: Body, mesh: Mesh, look_alikes: Symmetries, *, contours: bool, threads: int = 1
    ) -> None:
        self.body, self._contours = body, contours
        centred = replace(mesh, vertices=mesh.vertices - body.centre)
        self._mesh = simplified(Mesh(centred.vertices, mesh.faces), triangles=TRIANGLES)
        self._surface = Surface.from_mesh(simplified(centred), body.diameter)
        self.proposer = Proposer(self._surface, body.diameter, threads=threads)
        self._is_patterned = mesh.is_patterned
        turns, shifts = look_alikes.transforms(LOOK_ALIKE_STEPS)
        self._twins: tuple[Array, Array] = turns, shifts + turns @ body.centre - body.centre

    def search(
        self, observation: Observation, depth: DepthImage, taken: Array, seed: int = 0
    ) -> Steps[list[Match]]:
        """Return each distinct pose that fits at all, best first, away from the points `taken`."""
        matches: list[Match] = []
        claimed, idle = taken, 0
        for pose in (yield from self.proposer.propose(depth, taken, seed)):
            if any(self._is_same(pose, one.pose) for one in matches):
                continue
            yield
            match, idle = self.match(observation, depth, pose, matches), idle + 1
            if match is not None and not self.is_claimed(match, taken):
                matches.append(match)
                if match.log_odds > 0 and not self.is_claimed(match, claimed):
                    claimed, idle = np.vstack([claimed, self.claim(match.pose)]), 0
            if idle >= PATIENCE:
                break
        return sorted(matches, key=lambda one: -one.merit)

    def best_at_each_place(self, matches: Sequence[Match]) -> list[Match]:
        best, claimed = [], np.empty((0, 3))
        for match in matches:
            if not self.is_claimed(match, claimed):
                best.append(match)
                claimed = np.vstack([claimed, self.claim(match.pose)])
        return best

    def final_cues(self, match: Match, others: Sequence[Match]) -> dict[str, float]:
        """Add how close behind a match is the next pose that explains the same readings."""
        claim = self.claim(match.pose) if others else np.empty((0, 3))
        rivals = (
            x for x in others if self.is_claimed(x, claim) and not self._is_same(x.pose, match.pose)
        )
        lead = match.merit - next((one.merit for one in rivals), -np.inf)
        return match.fit.cues | {"rivalled": float(expit(2 - lead))}

    def detection(self, match: Match, others: Sequence[Match], *, prior: float = 0.0) -> Detection:
        """Score the best match at a place. `others` are in order, and `prior` adds log odds."""
        log_odds = general_scores()[BEST_ROUTE].log_odds(self.final_cues(match, others)) + prior
        return as_detection(match.fit, self.body, float(expit(log_odds) * np.exp(-match.confusion)))

    def claim(self, centred: Pose) -> Array:
        """Return points all over the object, were it at a pose."""
        return centred.apply(self._surface.cloud.points)

    def is_claimed(self, match: Match, points: Array) -> bool:
        """Tell whether the readings that a match rests on belong to other things' points."""
        return bool(near(match.points, points, CLAIM * self.body.diameter).mean() > CLAIMED_SHARE)

    def match(
        self,
        observation: Observation,
        depth: DepthImage,
        start: Pose,
        known: Sequence[Match] = (),
        *,
        may_slide: bool = False,
    ) -> Match | None:
        """Fit from a centred pose, unless the depth is far from it or it ends at one `known`.

        If it `may_slide`, an image that shows the object beside its depth has the last word.
        """
        diameter, pose = self.body.diameter, self._rough(depth, start)
        if pose is None or any(self._is_same(pose, one.pose, 0.4) for one in known):
            return None
        noise = sensor_noise(float(np.linalg.norm(pose.translation)))
        rendering = Rendering.from_pose(self._mesh, pose, diameter=diameter, pixels=DEPTH_PIXELS)
        surface = DepthPoints.from_surface(depth, pose, *rendering.surface(DEPTH_POINTS), noise)
        belief, own = fuse(
            self._prior(pose), surface, shared_error(depth, pose.translation), start=pose
        )
        rendering = Rendering.from_pose(self._mesh, own, diameter=diameter, pixels=OUTLINE_PIXELS)
        surface = DepthPoints.from_surface(depth, own, *rendering.surface(DEPTH_POINTS), noise)
        points, outward = rendering.outline(OUTLINE_POINTS)
        confirmed = surface.points[np.abs(surface.gaps(own)) < 2 * noise]
        shown = ~((depth.measure(points) - points)[:, 2] < -comparing.STEP * diameter)
        # Across a narrow gap lies the object itself, which tells nothing about its surroundings.
        clear = shown & ~rendering.covers(points + 4 * comparing.TAP * diameter * outward)
        if min(len(confirmed), 2 * clear.sum()) < MIN_POINTS:
            return None

        def in_image(at: Pose) -> dict[str, float]:
            motion = at @ own.inverse()
            outline = motion.apply(points[clear]), outward[clear] @ motion.rotation.T
            return comparing.image_cues(observation, *outline, at.apply(confirmed), diameter)

        cues = comparing.surface_cues(surface, rendering, diameter)
        cues |= comparing.outline_cues(depth, rendering, points, outward, diameter)
        odds, first, slide = general_scores()[ROUTE], in_image(own), np.zeros(6)
        if known and odds.log_odds(cues | first) < HOPELESS:
            return None
        if may_slide and first["askew"] > ASKEW:
            slide[:3] = comparing.best_slide(observation, points[clear], outward[clear], diameter)
            slide *= odds.log_odds(in_image(own.changed(slide))) > odds.log_odds(first) + SLIDE_GAIN
            doubt = belief.covariance + np.outer(slide, slide) / 4
            belief = Belief.from_covariance(belief.pose.changed(slide), doubt)
        evidence, edges, cues["no_edges"] = ["depth"], own.changed(slide), 1.0
        contours = Contours.from_outline(
            observation, edges, points[shown] + slide[:3], outward[shown], diameter=diameter
        )
        if contours is not None:
            refined, edges = fuse(belief, contours, contours.shared, start=edges, min_steps=3)
            cues["no_edges"] -= float(contours.agreement(edges).sum() / len(points))
            if self._contours:
                belief, evidence = Belief(refined.pose, belief.information), [*evidence, "contours"]
        cues |= in_image(edges)
        misfit = confusion = 0.0
        if self._is_patterned:
            belief, misfit, confusion = self._by_colour(observation, belief, confirmed[::2])
        fit, log_odds = Fit(belief, tuple(evidence), cues), odds.log_odds(cues)
        return Match(fit, own.apply(confirmed[::4]), log_odds, misfit, confusion)

    def _rough(self, depth: DepthImage, start: Pose) -> Pose | None:
        cloud, noise = self._surface.cloud, ROUGH_NOISE * self.body.diameter
        eye = start.inverse().translation
        cloud = cloud[cloud.normals @ eye > 0.25 * np.linalg.norm(eye)][:ROUGH_POINTS]
        if len(cloud) < MIN_POINTS or start.translation[2] < self.body.diameter / 2:
            return None
        points = DepthPoints(depth, cloud.points, cloud.normals, noise)
        pose = solve([self._prior(start), points], start).pose
        return pose if (np.abs(points.gaps(pose)) < 2 * noise).mean() > MIN_AGREEING else None

    def _prior(self, pose: Pose) -> Belief:
        return Belief(pose, np.diag(np.repeat([SHIFT * self.body.diameter, TURN], 3) ** -2.0))

    def _by_colour(
        self, observation: Observation, belief: Belief, points: Array
    ) -> tuple[Belief, float, float]:
        """Return the look-alike whose colours fit best, their misfit, and the confusion."""
        (turns, shifts), surface = self._twins, self._surface
        seen = comparing.seen_colours(observation, belief.pose.apply(points))
        painted = surface.colours_at((points - shifts[:, None]) @ turns)
        misfits = comparing.colour_misfit(seen, painted)
        poses = [belief.pose @ Pose(*twin) for twin in zip(turns, shifts, strict=True)]
        best = poses[misfits.argmin()]
        weights = np.exp((misfits.min() - misfits) / COLOUR_MARGIN)
        right = weights[[self._is_same(pose, best) for pose in poses]].sum()
        return (
            replace(belief, pose=best),
            float(misfits.min()),
            float(np.log(weights.sum() / right)),
        )

    def _is_same(self, first: Pose, second: Pose, share: float = 1.0) -> bool:
        if np.linalg.norm(first.translation - second.translation) > self.body.diameter / 2:
            return False
        twin = self.body.closest_twin(first, second)
        gap = np.linalg.norm(twin.translation - second.translation) / self.body.diameter
        turn = angle_between(twin.rotation, second.rotation)
        return bool(gap < share * SAME_PLACE and turn < share * SAME_TURN)
