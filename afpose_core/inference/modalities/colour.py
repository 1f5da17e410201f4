"""Evidence from the mesh's colours, which choose among poses that have the same shape."""

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities import comparing
from afpose_core.matching.surface import Surface
from afpose_core.observation import Observation
from afpose_core.render.simplify import simplified

CONTINUOUS_STEPS = 48
# A pose whose colours fit this much worse is e times less likely.
COLOUR_MARGIN = 0.012


class ColourModality:
    def __init__(self, body: Body, shape_symmetries: Symmetries) -> None:
        self._surface = None
        if body.mesh is not None and body.mesh.is_patterned:
            centred = replace(body.mesh, vertices=body.mesh.vertices - body.centre)
            self._surface = Surface.from_mesh(simplified(centred), body.diameter)
        self._rotations, translations = shape_symmetries.transforms(CONTINUOUS_STEPS)
        self._translations: Array = translations + self._rotations @ body.centre - body.centre

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        if self._surface is None or hypothesis.readings is None:
            return replace(hypothesis, features=hypothesis.features | {"colour_residual": 0.0})
        pose, body, readings = hypothesis.pose, hypothesis.body, hypothesis.readings[::2]
        points = pose.inverse().apply(readings)
        painted = self._surface.colours_at((points - self._translations[:, None]) @ self._rotations)
        residuals = comparing.colour_misfit(comparing.seen_colours(observation, readings), painted)
        poses = [pose @ Pose(*x) for x in zip(self._rotations, self._translations, strict=True)]
        best, weights = (
            poses[residuals.argmin()],
            np.exp((residuals.min() - residuals) / COLOUR_MARGIN),
        )
        share = weights[[body.is_same_pose(one, best) for one in poses]].sum() / weights.sum()
        features = hypothesis.features | {"colour_residual": float(residuals.min())}
        turned = replace(
            hypothesis, belief=replace(hypothesis.belief, pose=best), features=features
        )
        if share < 0.9:
            return turned.rejected("its visible colours do not tell which way round it lies")
        return turned
