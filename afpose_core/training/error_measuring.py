"""Measuring a trained model's errors on hard cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.metrics import wrongness
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.cues import DIRECTION_STEP, doubt
from afpose_core.inference.fitting import ShapeFitter
from afpose_core.inference.refining import BodyRefiner, Look
from afpose_core.inference.verification import Verifier
from afpose_core.models.error_model import DIRECTIONS, ErrorModel, Sides, general_scores
from afpose_core.progress import progress_bar
from afpose_core.solving.rendering import SPAN_DIAMETERS, Rendering
from afpose_core.training.error_fitting import Outcome, fit_odds, fit_spread
from afpose_core.training.hard_cases import Case
from afpose_core.training.subjects import Subject

MIN_OUTCOMES, MIN_PHOTOGRAPHS = 20, 10
JUDGED_POINTS, VIEWPOINTS = 300, 3000
# These tell a photograph from a render far better than a wrong pose from a right one.
UNFITTED_CUES = {"surprise", "outline_misfit"}
# Scores are fitted as if a render's pose were shifted this many times as far, as a photograph's is.
RENDER_WIDENING = 1.5
# Shares of the error at which a pose is wrong.
BOUNDS = np.array([1, 0.7, 0.5, 0.35])

Looked = Sequence[tuple[Case, Sequence[Look]]]
Rows = dict[str, list[tuple[dict[str, float], Array]]]
"""For each route, the cues of every case that took it, and which `BOUNDS` its pose met."""


def look_at(refiner: BodyRefiner, cases: Iterable[Case], *, total: int) -> Looked:
    """Return the cases in which the refiner finds anything, with its looks."""
    looked = []
    with progress_bar("hard cases", total=total, unit="case") as bar, single_threaded_helpers():
        for case in cases:
            first = refiner.follow(case.observation, case.start)
            if first and (looks := refiner.reframed(case.observation, first)):
                looked.append((case, looks))
            bar.update()
    return looked


def measure_errors(looked: Looked, subject: Subject, body: Body) -> ErrorModel | None:
    """Return the spread and the odds of a body with a mesh, unless it was rarely found."""
    points = _judged_points(body)
    # Most poses come from one look, and its spread also covers that of several.
    right = [
        (case, look)
        for case, (look, *_) in looked
        if _wrongness(look.belief.pose, case, body, points) <= 1
    ]
    photographs = {case.frame for case, _ in right} - {None}
    if real := len(photographs) >= MIN_PHOTOGRAPHS:
        right = [(case, look) for case, look in right if case.frame is not None]
    if len(right) < MIN_OUTCOMES:
        return None
    outcomes = [
        Outcome(
            look.belief,
            doubt([look]),
            look.surprise,
            body.closest_twin(truth, look.belief.pose),
            case.is_natural,
        )
        for case, look in right
        if (truth := case.truth and body.centred(case.truth))
    ]
    frames = len(photographs) if real else len(outcomes)
    errors = ErrorModel(
        spread=fit_spread(outcomes, diameter=body.diameter, frames=frames),
        sides=measure_sides(subject, body),
        frames=frames,
        source="held-out frames" if real else "renders",
    )
    scores = {
        route: fit_odds(rows, general_scores().get(route))
        for route, rows in cue_rows(looked, body, errors).items()
        if len(rows) >= MIN_OUTCOMES
    }
    return errors.model_copy(update={"scores": scores})


def cue_rows(looked: Looked, body: Body, errors: ErrorModel) -> Rows:
    """Judge each case with and without depth and the mesh, as a detection and as a track."""
    rows: Rows = defaultdict(list)
    points = _judged_points(body)
    verifiers = [Verifier(ShapeFitter(one), errors) for one in (body, replace(body, mesh=None))]
    with progress_bar("scores", total=len(looked), unit="case") as bar, single_threaded_helpers():
        for case, looks in looked:
            frames = case.observation, replace(case.observation, depth=None)
            for verifier, observation, used in product(verifiers, frames, (looks, looks[:1])):
                verdict = verifier.verdict(observation, used)
                if not verdict.fit.depth_fault:
                    shifts = RENDER_WIDENING if case.frame is None else 1
                    error = _wrongness(verdict.fit.belief.pose, case, body, points, shifts)
                    cues = {k: v for k, v in verdict.fit.cues.items() if k not in UNFITTED_CUES}
                    rows[verdict.route].append((cues, error <= BOUNDS))
            bar.update()
    return rows


def measure_sides(subject: Subject, body: Body) -> Sides:
    rng, light, areas = np.random.default_rng(0), subject.known.mesh, []
    mesh = Mesh(light.vertices - body.centre, light.faces)
    for direction in DIRECTIONS:
        pose = Pose(rotation_towards(-direction).T, np.array([0, 0, 10 * body.diameter]))
        rendering = Rendering.from_pose(mesh, pose, diameter=body.diameter, pixels=64)
        areas.append(rendering.raster.mask.mean() * SPAN_DIAMETERS**2)
    rotations = np.array([subject.viewpoints.draw(rng)[0] for _ in range(VIEWPOINTS)])
    twins = body.symmetries.transforms(24)[0]
    eyes = np.einsum("tij,vj->tvi", twins, -rotations[:, 2]).reshape(-1, 3)
    trained = (DIRECTIONS @ eyes.T).max(axis=1) > np.cos(DIRECTION_STEP / 2)
    leans = [abs(body.symmetries.lean(rotation, body.up)) for rotation in rotations]
    return Sides(
        areas=" ".join(f"{area:.3f}" for area in areas),
        trained="".join(map(str, trained.astype(int))),
        lean=round(float(np.quantile(leans, 0.98)), 3),
    )


def _judged_points(body: Body) -> Array:
    return body.centre[None] if body.mesh is None else body.mesh.sample_points(JUDGED_POINTS)


def _wrongness(centred: Pose, case: Case, body: Body, points: Array, shifts: float = 1) -> float:
    """Judge a pose as if its centre were `shifts` times as far off."""
    if case.truth is None:
        return np.inf
    centre = body.closest_twin(body.centred(case.truth), centred).translation
    pose = body.uncentred(Pose(centred.rotation, centre + shifts * (centred.translation - centre)))
    return wrongness(pose, case.truth, points, body.symmetries, body.diameter)
