"""Fit the weights that score a pose of a mesh in depth, and measure them on sets they never saw.

    python benchmarks/mesh_scores.py DATA WORK [--write]

DATA is the folder of test data, and WORK keeps the generated sets and the models. Each set of DATA
is measured with weights that were fitted without it. `--write` stores those fitted to all.
"""

import json
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from afpose_core.evaluation.datasets.samples import dataset_samples, scored_objects
from afpose_core.evaluation.evaluate import evaluate_samples
from afpose_core.inference.score import Scorer, score_shortfall
from afpose_core.models.error_model import MESH_SCORES, LogisticWeights
from afpose_core.synthetic.sets import write_set
from afpose_core.training.validation.error_fitting import fit_weights
from mesh_calibration import calibrated, selected_poses
from mesh_examples import Described, Examples, Source, collect, scored_with, seeking

# The seeds of the generated sets that are fitted to, and of those that are only measured.
FITTED_SEEDS, UNSEEN_SEEDS = range(60), range(1000, 1014)
# These have scans in colour for their meshes.
SCAN_SEEDS = {*range(40, 60), *range(1010, 1014)}
SETS = {
    "ycbv": {},
    "plates": {},
    "cups": {"is_complete": False},
    "bins": {},
    "linemod": {"split": "train", "step": 15},
}
# A frame from a real camera counts as this many rendered ones.
REAL_CAMERAS, REAL_WEIGHT = {"ycbv", "plates", "cups", "linemod"}, 8
# These sets have few meshes, so those of a generated set are sought in them too.
ABSENT_MESHES = {"plates": "004", "cups": "007", "linemod": "013"}
# This share of poses is wrong in a way that no frame shows, as for a copy that differs underneath.
UNDETECTABLE = 0.015
# The prior of a penalty, in log odds for each standard deviation of its feature among right poses.
# MIN_STD is added to those, since some features are nearly always zero.
USUAL_PENALTY, PENALTY_STD, MIN_STD = 0.4, 0.2, 0.15
# The means of two other priors. Most right poses of a printed mesh match its print, and under one
# wrong pose in a hundred does. Few examples are in enough doubt to teach that weight.
USUAL_INTERCEPT, PRINT_LOG_ODDS = 20.0, 4.0
# How far `fit_weights` loosens its priors. Most contests are clear, and so need more room.
SLACK, RIVAL_SLACK = 3.0, 8.0
# A free part is this much in view.
FREE = 0.9
IMAGE_FEATURES = {
    *("off_all_edges_on_one_side", "off_image_edges_on_one_side", "unmarked_leak_on_one_side"),
    *("outline_of_other_size", "free_to_slide_in_image", "steps_unconfirmed"),
    "smooth_and_off_image_edges",
    *("depth_beside_image", "print_unconfirmed", "print_contradicted", "hue_unconfirmed"),
    "bold_print_missing",
}
# Blurred depth has no steps around a thin part. So with an image, the outline counts against a pose
# only where the image lacks it too. The last three add nothing to what the image tells.
DEPTH_ONLY_FEATURES = {
    *("outline_off_depth_edges", "no_drop_on_one_side", "leak_on_one_side"),
    *("smooth_across_one_side", "free_to_slide_in_depth"),
    *("not_in_view", "residual_to_size", "residual_to_noise"),
}


def fit(examples: Mapping[str, Examples], *, without: str = "") -> list[LogisticWeights]:
    kept = _weighted(examples, without)
    poses = [(pose, True) for one in kept for pose in one.right]
    poses += [(pose, False) for one in kept for pose in one.wrong]
    names = set.intersection(*(set(pose.features) for pose, _ in poses))
    weights = [
        _pose_weights(poses, names - DEPTH_ONLY_FEATURES, "colour", "depth_proposal"),
        _pose_weights(poses, names - IMAGE_FEATURES, "depth_proposal"),
    ]
    scorer, pairs = Scorer(weights), defaultdict(list)
    for needs, shortfalls, *both in (pair for one in kept for pair in one.pairs):
        log_odds = (scorer.weights_for(x.conditions).log_odds(x.features) for x in both)
        own = shortfalls | {"score": score_shortfall(*log_odds)}
        pairs[needs] += [(own, True), ({name: -value for name, value in own.items()}, False)]
    for needs in sorted(pairs, key=len):
        contest = fit_weights(
            pairs[needs], None, needs=needs, slack=RIVAL_SLACK, undetectable=UNDETECTABLE
        )
        # Swapping two poses must only change the sign of their margin.
        weights.append(contest.model_copy(update={"intercept": 0.0}))
    return weights


def _weighted[Item](sets: Mapping[str, Item], without: str) -> list[Item]:
    """Leave one set out, and repeat those of real cameras."""
    return [
        one
        for name, one in sets.items()
        for _ in range((name != without) * (REAL_WEIGHT if name in REAL_CAMERAS else 1))
    ]


def _pose_weights(
    poses: list[tuple[Described, bool]], names: Collection[str], *needs: str
) -> LogisticWeights:
    """Fit with a prior under which a feature counts by how unusual it is for a right pose.

    The real sets are too small to choose among features that say much the same.
    """
    right = [pose.features for pose, is_right in poses if is_right]
    units = {name: np.std([one[name] for one in right]) + MIN_STD for name in names}
    # In these units, `fit_weights` gives each penalty's prior the wanted standard deviation.
    scales = {name: PENALTY_STD / SLACK / unit for name, unit in units.items()}
    usual = {name: USUAL_PENALTY / unit for name, unit in units.items()}
    usual["print_unconfirmed"] = PRINT_LOG_ODDS
    prior = LogisticWeights(
        intercept=USUAL_INTERCEPT, penalties={name: usual[name] / scales[name] for name in names}
    )
    rows = [({name: x.features[name] * scales[name] for name in names}, y) for x, y in poses]
    fitted = fit_weights(rows, prior, needs=needs, slack=SLACK, undetectable=UNDETECTABLE)
    penalties = {name: round(one * scales[name], 3) for name, one in fitted.penalties.items()}
    return fitted.model_copy(update={"penalties": penalties})


def measure(source: Source, weights: list[LogisticWeights]) -> Counter[str]:
    """Score the model of all meshes as `evaluate` does, and seek each alone where it is absent."""
    estimator, dataset = scored_with(source.estimator, weights), source.dataset
    samples = dataset_samples(dataset, depth=True, complete_truth=source.is_complete)
    result = evaluate_samples(
        estimator.detect, samples, scored_objects(dataset), total=len(dataset.frames)
    )
    free = [row.correct for row in result.rows if (row.truth.visible or 1) > FREE]
    counts = Counter({name: result.summary()[name] for name in ("published", "wrong")})
    counts.update(instances=len(result.rows), found=sum(row.correct for row in result.rows))
    counts.update(free=len(free), free_found=sum(free))
    for key, known in dataset.objects.items():
        alone = seeking(estimator, known.name)
        for frame, observation in source.observations():
            if all(one.object_id != key for one in frame.instances):
                counts.update(absent=1, absent_found=bool(alone.detect(observation)))
    return counts


def generated(work: Path, seed: int) -> Source:
    if not (folder := work / "sets" / f"{seed:03}").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        write_set(folder, seed, has_scans=seed in SCAN_SEEDS)
    return Source.load(folder, work / "models", is_generated=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    sources = {name: Source.load(data / name, work / "models", **how) for name, how in SETS.items()}
    sources |= {one.name: one for one in (generated(work, seed) for seed in FITTED_SEEDS)}
    examples = {
        name: collect(one, sources.get(ABSENT_MESHES.get(name))) for name, one in sources.items()
    }
    unaided = fit({name: one for name, one in examples.items() if name not in SETS})
    selected = {name: list(selected_poses(one, unaided)) for name, one in sources.items()}

    def weights_without(left_out: str) -> list[LogisticWeights]:
        kept = [pose for poses in _weighted(selected, left_out) for pose in poses]
        return calibrated(fit(examples, without=left_out), kept)

    weights = weights_without("")
    if arguments.write:
        documents = [one.model_dump(mode="json") for one in weights]
        MESH_SCORES.write_text(json.dumps(documents, indent=2) + "\n")
    for name in SETS:
        print(name, dict(measure(sources[name], weights_without(name))), flush=True)
    unseen = (measure(generated(work, seed), weights) for seed in UNSEEN_SEEDS)
    print("generated", dict(sum(unseen, Counter())))


if __name__ == "__main__":
    main()
