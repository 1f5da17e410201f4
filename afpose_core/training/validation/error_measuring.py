"""Measuring a trained model's errors on hard cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.metrics import wrongness
from afpose_core.evaluation.scoring.instances import judged_points
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.build import refiner_modalities
from afpose_core.inference.fit import fit
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities.crop_features import DIRECTION_STEP, residual
from afpose_core.inference.neural.refiner import BodyRefiner, Correspondences
from afpose_core.inference.score import conditions
from afpose_core.models.error_model import (
    DIRECTIONS,
    MODEL_LABELLED,
    ErrorModel,
    ViewpointTable,
    general_weights,
)
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.solving.rendering import SPAN_DIAMETERS, Rendering
from afpose_core.training.synthesis.subjects import Subject
from afpose_core.training.validation.error_fitting import (
    RefinerResult,
    distance_ratio,
    fit_covariance,
    fit_weights,
)
from afpose_core.training.validation.hard_cases import Case

MIN_RESULTS, MIN_PHOTOGRAPHS = 20, 10
VIEWPOINTS, BIAS_FRAMES = 3000, 120
# The residuals tell a photograph from a render far better than a wrong pose from a right one.
UNFITTED = {"normalised_residual", "contour_residual"}
# Shares of the error at which a pose is wrong.
BOUNDS = np.array([1, 0.7, 0.5, 0.35])

Matched = Sequence[tuple[Case, Sequence[Correspondences]]]
Rows = dict[frozenset[str], list[tuple[dict[str, float], Array]]]
"""By what a pose was made from: each such pose's features, and which `BOUNDS` it met."""


def match_cases(refiner: BodyRefiner, cases: Iterable[Case], *, total: int) -> Matched:
    """Return the cases in which the refiner finds anything, with its crops."""
    matched = []
    with progress_bar("hard cases", total=total, unit="case") as bar, single_threaded_helpers():
        for case in cases:
            first = refiner.follow(case.observation, case.start)
            if first and (crops := refiner.reframed(case.observation, first)):
                matched.append((case, crops))
            bar.update()
    return matched


def measure_errors(
    matched: Matched, subject: Subject, refiner: BodyRefiner, *, is_model_labelled: bool = False
) -> ErrorModel | None:
    """Return the covariance and the weights for a body with a mesh, unless it was rarely found."""
    body, points = refiner.body, judged_points(subject.known)
    # Most poses come from one crop, and its covariance also covers that of several.
    right = [
        (case, crop)
        for case, (crop, *_) in matched
        if _wrongness(crop.belief.pose, case, body, points) <= 1
    ]
    photographs = {case.frame for case, _ in right} - {None}
    if real := len(photographs) >= MIN_PHOTOGRAPHS:
        right = [(case, crop) for case, crop in right if case.frame is not None]
    if len(right) < MIN_RESULTS:
        return None
    results = [
        RefinerResult(
            crop.belief,
            residual([crop]),
            crop.normalised_residual,
            body.nearest_equivalent(truth, crop.belief.pose),
            case.is_natural,
        )
        for case, crop in right
        if (truth := case.truth and body.centred(case.truth))
    ]
    frames = len(photographs) if real else len(results)
    errors = ErrorModel(
        covariance=fit_covariance(
            results, diameter=body.diameter, frames=frames, ratios=distance_ratios(subject, refiner)
        ),
        viewpoints=measure_viewpoints(subject, body),
        frames=frames,
        source=MODEL_LABELLED if is_model_labelled else "held-out frames" if real else "renders",
    )
    general = {frozenset(one.needs): one for one in general_weights()}
    scores = tuple(
        fit_weights(rows, general.get(needs), needs=needs)
        for needs, rows in feature_rows(matched, refiner, errors, points).items()
        if len(rows) >= MIN_RESULTS
    )
    return errors.model_copy(update={"scores": scores})


def distance_ratios(subject: Subject, refiner: BodyRefiner) -> list[float]:
    """Return the labelled distance over the refiner's, in some of the training frames.

    Training shows those frames blurred and recoloured, so a briefly trained network is biased on
    them as they are. The few frames that are held out cannot tell such a bias from noise.
    """
    ratios = []
    for cutout in subject.cutouts[:: max(1, len(subject.cutouts) // BIAS_FRAMES)]:
        seen, truth = Observation(cutout.image, cutout.camera), refiner.body.centred(cutout.pose)
        if crop := refiner.follow(seen, truth.translation, truth.rotation):
            ratios.append(distance_ratio(truth, crop.belief.pose))
    return ratios


def feature_rows(matched: Matched, refiner: BodyRefiner, errors: ErrorModel, points: Array) -> Rows:
    """Fit each case with and without depth and the mesh, from one crop and from all."""
    rows: Rows = defaultdict(list)
    modalities, bodies = (
        refiner_modalities(refiner, errors),
        (refiner.body, replace(refiner.body, mesh=None)),
    )
    with progress_bar("scores", total=len(matched), unit="case") as bar, single_threaded_helpers():
        for case, crops in matched:
            frames = case.observation, replace(case.observation, depth=None)
            for body, observation, used in product(bodies, frames, (crops, crops[:1])):
                found = fit(
                    observation, Hypothesis(body, used[0].belief, crops=tuple(used)), modalities
                )
                if not (found.depth_fault or found.reason):
                    error = _wrongness(found.pose, case, body, points)
                    features = {k: v for k, v in found.features.items() if k not in UNFITTED}
                    rows[conditions(found)].append((features, error <= BOUNDS))
            bar.update()
    return rows


def measure_viewpoints(subject: Subject, body: Body) -> ViewpointTable:
    rng, light, areas = np.random.default_rng(0), subject.known.mesh, []
    mesh = Mesh(light.vertices - body.centre, light.faces)
    for direction in DIRECTIONS:
        pose = Pose(rotation_towards(-direction).T, np.array([0, 0, 10 * body.diameter]))
        rendering = Rendering.from_pose(mesh, pose, diameter=body.diameter, pixels=64)
        areas.append(rendering.raster.mask.mean() * SPAN_DIAMETERS**2)
    rotations = np.array([subject.viewpoints.draw(rng)[0] for _ in range(VIEWPOINTS)])
    equivalents = body.symmetries.transforms(24)[0]
    eyes = np.einsum("tij,vj->tvi", equivalents, -rotations[:, 2]).reshape(-1, 3)
    trained = (DIRECTIONS @ eyes.T).max(axis=1) > np.cos(DIRECTION_STEP / 2)
    rolls = [abs(body.symmetries.roll(rotation, body.up)) for rotation in rotations]
    return ViewpointTable(
        areas=" ".join(f"{area:.3f}" for area in areas),
        trained="".join(map(str, trained.astype(int))),
        roll=round(float(np.quantile(rolls, 0.98)), 3),
    )


def _wrongness(centred: Pose, case: Case, body: Body, points: Array) -> float:
    if case.truth is None:
        return np.inf
    return wrongness(body.uncentred(centred), case.truth, points, body.symmetries, body.diameter)
