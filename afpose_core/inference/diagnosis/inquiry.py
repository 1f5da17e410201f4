"""A frame that gave no pose, with all that is needed to look at it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.body import Body
from afpose_core.inference.diagnosis.causes import Diagnosis
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.pipeline import Pipeline
from afpose_core.inference.proposers.templates import TemplateProposer
from afpose_core.inference.select import Selection
from afpose_core.matching import Templates
from afpose_core.observation import Observation
from afpose_core.steps import Steps

DEPTH_SAMPLES = 2000
# An object that spans fewer pixels than this is seldom found.
MIN_SPAN = 40

type Trials = Callable[[Inquiry], Steps[Diagnosis | None]]
"""Searches the frame again with one thing changed at a time, and names the fault that it finds."""


@dataclass(frozen=True, eq=False)
class Inquiry:
    """What a model made of an `observation`, and the `trials` that suit that model."""

    observation: Observation
    selection: Selection
    pipeline: Pipeline
    bodies: Mapping[str, Body]
    trials: Trials

    @cached_property
    def wanted(self) -> list[Body]:
        return [body for body in self.bodies.values() if self.selection.picking.names(body)]

    @cached_property
    def readings(self) -> Array:
        """An even sample of the depth's readings, in metres."""
        if (depth := self.observation.depth) is None:
            return np.empty(0)
        step = max(1, round((depth.metres.size / DEPTH_SAMPLES) ** 0.5))
        sample = depth.metres[::step, ::step]
        return np.asarray(sample[(sample > 0) & (sample < np.inf)], float)

    @cached_property
    def is_too_far(self) -> bool:
        """Whether even the largest body would be too small, at the nearer of the readings."""
        near = float(np.quantile(self.readings, 0.2))
        return all(self.span(body, near) < MIN_SPAN for body in self.wanted)

    def span(self, body: Body, distance: float) -> float:
        """Return how many pixels a body's diameter spans at a distance."""
        return body.diameter * self.observation.camera.fx / distance

    def templates(self, body: Body) -> Templates:
        proposers = self.pipeline.proposers
        return next(x for x in proposers if isinstance(x, TemplateProposer)).templates[body]

    def is_in_region(self, centre: Array) -> bool:
        region = self.selection.picking.region
        return region is None or not region.distances(centre)

    def log_odds(self, hypothesis: Hypothesis) -> float:
        return self.pipeline.scorers[hypothesis.body.name].frame_log_odds(hypothesis)

    def with_scale(self, *, focal: float = 1.0, depth: float = 1.0) -> Observation:
        """Return the observation with its focal length and its depth each multiplied."""
        seen, old = self.observation, self.observation.camera
        camera = replace(old, fx=old.fx * focal, fy=old.fy * focal)
        if seen.depth is None:
            return replace(seen, camera=camera)
        # A depth camera with a calibration of its own keeps it.
        own, is_registered = seen.depth.camera, not seen.depth.colour_from_depth.translation.any()
        own = replace(own, fx=own.fx * focal, fy=own.fy * focal) if is_registered else own
        scaled = replace(seen.depth, metres=seen.depth.metres * np.float32(depth), camera=own)
        return replace(seen, camera=camera, depth=scaled)
