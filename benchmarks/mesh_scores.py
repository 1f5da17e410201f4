"""Fit the weights that score a pose of a mesh in depth, and measure them on sets they never saw.

    python benchmarks/mesh_scores.py DATA WORK [--write]

DATA is the folder of test data, and WORK keeps the generated sets and the models. Each set of DATA
is measured with weights that were fitted without it. `--write` stores those fitted to all.
"""

import json
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.evaluation.datasets.samples import dataset_samples, scored_objects
from afpose_core.evaluation.evaluate import evaluate_samples
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.proposers.templates import TemplateProposer
from afpose_core.inference.score import Scorer, conditions, score_shortfall
from afpose_core.models.error_model import MESH_SCORES, LogisticWeights
from afpose_core.synthetic.sets import write_set
from afpose_core.training.validation.error_fitting import fit_weights
from mesh_examples import Described, Examples, Source, collect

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
# Poses down to this score are calibrated, if rivals leave them this share of it.
LOW_SCORE, UNRIVALLED = 0.15, 0.85
# The means of the priors that are not zero. Most right poses of a printed mesh match its print, and
# under one wrong pose in a hundred does. Few examples are in enough doubt to teach that weight.
USUAL_INTERCEPT, PRINT_LOG_ODDS = 20.0, 4.0
# The standard deviations of the weights' priors. Most contests are clear, and so need more room.
SLACK, RIVAL_SLACK = 3.0, 8.0
# The same for the weights of blurred depth or of sharp depth, about those that serve both.
SHARPNESS_SLACK = 1.0
# A free part is this much in view.
FREE = 0.9
IMAGE_FEATURES = {
    *("off_all_edges_on_one_side", "off_image_edges_on_one_side", "unmarked_leak_on_one_side"),
    *("outline_of_other_size", "free_to_slide_in_image", "steps_unconfirmed"),
    "smooth_and_off_image_edges",
    *("depth_beside_image", "print_unconfirmed", "print_contradicted", "hue_unconfirmed"),
}


def fit(examples: Mapping[str, Examples], *, without: str = "") -> list[LogisticWeights]:
    kept = [
        one
        for name, one in examples.items()
        for _ in range((name != without) * (REAL_WEIGHT if name in REAL_CAMERAS else 1))
    ]
    poses = [(pose, True) for one in kept for pose in one.right]
    poses += [(pose, False) for one in kept for pose in one.wrong]
    names = set.intersection(*(set(pose.features) for pose, _ in poses))
    weights = [
        *_by_sharpness(poses, names, "colour", "depth_proposal"),
        *_by_sharpness(poses, names - IMAGE_FEATURES, "depth_proposal"),
    ]
    scorer, pairs = Scorer(weights), defaultdict(list)
    for needs, shortfalls, *both in (pair for one in kept for pair in one.pairs):
        log_odds = (scorer.weights_for(x.conditions).log_odds(x.features) for x in both)
        own = shortfalls | {"score": score_shortfall(*log_odds)}
        pairs[needs] += [(own, True), ({name: -value for name, value in own.items()}, False)]
    return weights + [
        fit_weights(pairs[needs], None, needs=needs, slack=RIVAL_SLACK)
        for needs in sorted(pairs, key=len)
    ]


def _by_sharpness(
    poses: list[tuple[Described, bool]], names: Collection[str], *needs: str
) -> Iterator[LogisticWeights]:
    """Fit to all poses, and from there to those in blurred depth and those in sharp depth."""
    rows = [({name: pose.features[name] for name in names}, is_right) for pose, is_right in poses]
    penalties = {"print_unconfirmed": PRINT_LOG_ODDS}
    prior = LogisticWeights(intercept=USUAL_INTERCEPT, penalties=penalties)
    pooled = fit_weights(rows, prior, slack=SLACK, undetectable=UNDETECTABLE)
    for further in (set(), {"sharp_depth"}):
        is_own = (pose.conditions & {"sharp_depth"} == further for pose, _ in poses)
        yield fit_weights(
            list(compress(rows, is_own)),
            pooled,
            needs={*needs, *further},
            slack=SHARPNESS_SLACK,
            undetectable=UNDETECTABLE,
        )


def selection_gains(
    sources: Iterable[Source], weights: list[LogisticWeights]
) -> dict[tuple[str, ...], float]:
    """Return by what log odds each score understates a pose that has come through the selection.

    Rivals, neighbours and other sizes remove most wrong poses that the score was fitted to.
    """
    outcomes = defaultdict(list)
    for source in sources:
        estimator, scorer = _scored_with(source.estimator, weights), Scorer(weights)
        for frame, observation in source.examples():
            blank = replace(observation, image=np.full_like(observation.image, 128))
            for seen in (observation, blank)[: 1 + (frame.number % 3 == 0)]:
                for one in estimator.locate(seen, min_score=LOW_SCORE).accepted:
                    own = scorer.weights_for(conditions(one))
                    log_odds, is_right = own.log_odds(one.features), source.is_right(frame, one)
                    if is_right is not None and one.score > UNRIVALLED * expit(log_odds):
                        outcomes[_kind(own)].append((log_odds, is_right))
    return {needs: _likeliest_gain(*np.transpose(rows)) for needs, rows in outcomes.items()}


def _kind(weights: LogisticWeights) -> tuple[str, ...]:
    """Blurred and sharp depth share one gain, since each has too few wrong poses to fit its own."""
    return tuple(one for one in weights.needs if one != "sharp_depth")


def _likeliest_gain(log_odds: Array, is_right: Array) -> float:
    gains = np.arange(-3, 3, 0.1)
    right = (1 - UNDETECTABLE) * expit(log_odds + gains[:, None])
    return float(gains[np.log(np.where(is_right, right, 1 - right)).sum(axis=1).argmax()])


def raised(
    weights: list[LogisticWeights], gains: Mapping[tuple[str, ...], float]
) -> list[LogisticWeights]:
    return [
        one.model_copy(update={"intercept": round(one.intercept + gains.get(_kind(one), 0), 3)})
        for one in weights
    ]


def _scored_with(estimator: PoseEstimator, weights: list[LogisticWeights]) -> PoseEstimator:
    other, scorers = copy(estimator), dict.fromkeys(estimator.bodies, Scorer(weights))
    other.pipeline = replace(estimator.pipeline, scorers=scorers)
    return other


def measure(source: Source, weights: list[LogisticWeights]) -> Counter[str]:
    """Score the model of all meshes as `evaluate` does, and seek each alone where it is absent."""
    estimator, dataset = _scored_with(source.estimator, weights), source.dataset
    samples = dataset_samples(dataset, depth=True, complete_truth=source.is_complete)
    result = evaluate_samples(
        estimator.detect, samples, scored_objects(dataset), total=len(dataset.frames)
    )
    free = [row.correct for row in result.rows if (row.truth.visible or 1) > FREE]
    counts = Counter({name: result.summary()[name] for name in ("published", "wrong")})
    counts.update(instances=len(result.rows), found=sum(row.correct for row in result.rows))
    counts.update(free=len(free), free_found=sum(free))
    for key, known in dataset.objects.items():
        alone = _seeking(estimator, known.name)
        for frame, observation in source.observations():
            if all(one.object_id != key for one in frame.instances):
                counts.update(absent=1, absent_found=bool(alone.detect(observation)))
    return counts


def _seeking(estimator: PoseEstimator, name: str) -> PoseEstimator:
    alone, proposer = copy(estimator), TemplateProposer({name: estimator.body(name)}, threads=0)
    alone.pipeline = replace(estimator.pipeline, proposers=[proposer])
    return alone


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
    names = sources.keys() - SETS.keys()
    unaided = fit({name: examples[name] for name in sorted(names)})
    gains = selection_gains((sources[name] for name in sorted(names)), unaided)
    weights = raised(fit(examples), gains)
    if arguments.write:
        documents = [one.model_dump(mode="json") for one in weights]
        MESH_SCORES.write_text(json.dumps(documents, indent=2) + "\n")
    for name in SETS:
        print(
            name,
            dict(measure(sources[name], raised(fit(examples, without=name), gains))),
            flush=True,
        )
    unseen = (measure(generated(work, seed), weights) for seed in UNSEEN_SEEDS)
    print("generated", dict(sum(unseen, Counter())))


if __name__ == "__main__":
    main()
