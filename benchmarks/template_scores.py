"""Fit afpose_core/matching/scores.json: the weights that rank the poses which templates propose.

It uses generated scenes only. The search that it learns from uses the weights that are there, so
after a large change to the features, run it twice.
"""

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import ConvexHull, KDTree
from scipy.special import expit

from afpose_core import matching
from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.matching import FramePyramid, Templates, TemplateSearch
from afpose_core.matching.agreement import agreement
from afpose_core.matching.scoring import ScoreNetwork
from afpose_core.matching.search import ROUNDS
from afpose_core.steps import finished
from afpose_core.synthetic.families import FAMILIES
from afpose_core.synthetic.parts import Part
from afpose_core.synthetic.sets import Rig, Workcell

FIRST_SEED, FRAMES = 5000, 2
# For each round, in diameters of ADD: a pose is right below the first, and wrong above the second.
LIMITS = ((0.1, 0.15), (0.07, 0.1))
# A wrong pose is left out if it lies within this many diameters of the surface of a look-alike.
LOOK_ALIKE = 0.018
# The weight of a wrong pose in each round. It counts less beside a right one, which suppresses it.
WRONG_WEIGHTS, BESIDE_RIGHT = (0.125, 0.5), 0.4
UNITS, DECAY = 12, 20.0
SURFACE = {
    *("close", "near", "just_seen_through", "seen_through", "seen_inside", "just_hidden"),
    *("close_of_shown", "near_of_shown", "floating", "depth_edge", "both_edges"),
}
OUTLINE = {
    *("image_edge", "image_match", "both_edges", "either_edge", "unmatched", "unmatched_leak"),
    *("polarity", "image_of_visible", "weakest_side", "mean_side", "worst_side", "clutter"),
}
# Each network's share of the score, and the features that it does without.
NETWORKS = ((0.35, set()), (0.35, set()), (0.15, SURFACE), (0.15, OUTLINE))
# This share of the cells are farther away, and have worse depth, than a sensor's usual range.
DEGRADED = 0.35


@dataclass(frozen=True)
class Examples:
    """Each pose's features, whether it is right, and its weight."""

    features: dict[str, Array]
    is_right: Array
    weights: Array


def cell_examples(seed: int) -> Iterator[tuple[int, Examples]]:
    """Seek each part of a generated cell in a few frames, and give each round's examples."""
    rng = np.random.default_rng(seed)
    rounds, family = divmod(seed, len(FAMILIES))
    cell = Workcell.random(
        rng, Rig.random(rng), list(FAMILIES)[family], has_bin=(rounds + family) % 2 == 0
    )
    if rng.random() < DEGRADED:
        cell = degraded(cell, rng)
    bodies = [
        body_of(part, is_closed=part.name == "cup" and rng.random() < 0.4) for part in cell.parts
    ]
    templates = [Templates.from_body(body) for body in bodies]
    trees = {x.mesh: KDTree(x.mesh.sample_points(8000)) for x in (*cell.stock, *cell.strangers)}
    for _ in range(FRAMES):
        scene, view = cell.scene(rng)
        sensed = cell.rig.capture(scene, view, rng)
        image = sensed.image * np.uint8(rng.random() > 0.15)
        frame = finished(FramePyramid.from_pinhole(image, cell.rig.camera, sensed.depth))
        for number, (body, own) in enumerate(zip(bodies, templates, strict=True), 1):
            truths = [x.pose for x in sensed.instances if x.object_id == number]
            search = TemplateSearch(frame, own)
            finished(search.best_poses())
            for stage, found in enumerate(search.results):
                is_alike = np.zeros(len(found), bool)
                for item in scene.items:
                    if item.mesh in trees:
                        is_alike |= lies_on(body, found.poses, trees[item.mesh], view @ item.pose)
                errors = np.array([add(body, found.poses, truth) for truth in truths])
                is_right, weights = labels(errors.reshape(len(truths), len(found)), is_alike, stage)
                # Most wrong poses are plainly so. A few of them can stand for all.
                chance = np.where(is_right, 1, (0.04 + 30 * found.scores).clip(max=1))
                kept = (rng.random(len(found)) < chance) & (weights > 0)
                poses, views = found.poses[kept], found.views[kept]
                features = agreement(frame, own, poses, views, points=ROUNDS[stage].points)
                yield stage, Examples(features, is_right[kept], (weights / chance)[kept])


def degraded(cell: Workcell, rng: np.random.Generator) -> Workcell:
    """Blur the depth, set it beside the colour, and make the parts smaller in the image."""
    camera, zoom = cell.rig.camera, rng.uniform(0.55, 1)
    depth = replace(cell.rig.depth, mixing=rng.uniform(0, 3), misregistration=rng.uniform(0, 7))
    camera = replace(camera, fx=zoom * camera.fx, fy=zoom * camera.fy)
    return replace(cell, rig=replace(cell.rig, camera=camera, depth=depth))


def body_of(part: Part, *, is_closed: bool) -> Body:
    """A closed mesh stands for a scan that did not see into an opening."""
    mesh = part.mesh
    if is_closed:
        mesh = Mesh(mesh.vertices, ConvexHull(mesh.vertices).simplices.astype(np.int64))
    return Body(part.name, mesh.centre, mesh.diameter, part.symmetries, mesh=mesh)


@cache
def sample(body: Body) -> Array:
    return body.mesh.sample_points(32) - body.centre


def placed(body: Body, poses: Array) -> Array:
    """Return some points of the body's surface at each centred pose, as (n, 32, 3)."""
    return sample(body) @ poses[..., :3].swapaxes(1, 2) + poses[:, None, :, 3]


def add(body: Body, poses: Array, truth: Pose) -> Array:
    """Return each pose's ADD in diameters, up to symmetry. It is infinite for a distant pose."""
    errors = np.full(len(poses), np.inf)
    near = np.linalg.norm(poses[..., 3] - truth.apply(body.centre), axis=1) < 0.25 * body.diameter
    rotations, translations = body.symmetries.transforms(48)
    true = truth.apply(
        (sample(body) + body.centre) @ rotations.swapaxes(1, 2) + translations[:, None]
    )
    distances = np.linalg.norm(placed(body, poses[near])[:, None] - true, axis=3)
    errors[near] = distances.mean(axis=2).min(axis=1) / body.diameter
    return errors


def lies_on(body: Body, poses: Array, surface: KDTree, pose: Pose) -> Array:
    """Tell which poses lay the body on an item's surface: as it is, flipped, or as a near copy."""
    middle = pose.apply((surface.mins + surface.maxes) / 2)
    is_on = np.linalg.norm(poses[..., 3] - middle, axis=1) < 0.2 * body.diameter
    points, limit = pose.inverse().apply(placed(body, poses[is_on])), 0.1 * body.diameter
    distances = surface.query(points, distance_upper_bound=limit)[0].clip(max=limit)
    is_on[is_on] = distances.mean(axis=1) < LOOK_ALIKE * body.diameter
    return is_on


def labels(errors: Array, is_alike: Array, stage: int) -> tuple[Array, Array]:
    """Return which poses are right, and their weights, from their errors (instances, poses)."""
    (right, wrong), least = LIMITS[stage], errors.min(axis=0, initial=np.inf)
    weights = ((least > wrong) & ~is_alike) * WRONG_WEIGHTS[stage]
    weights[np.isfinite(least)] *= BESIDE_RIGHT
    # Each instance counts once, however many poses it has, and for less if it is one of many.
    found = [one for one in errors if (one < right).any()]
    for one in found:
        shares = (one < right) * np.exp(-((one / 0.05) ** 2))
        weights += 4 * shares / shares.sum() / len(found) ** 0.4
    return least < right, weights


def fit(examples: list[Examples], number: int) -> ScoreNetwork:
    """Fit one of NETWORKS."""
    share, unseen = NETWORKS[number]
    names = [name for name in examples[0].features if name not in unseen]
    inputs = np.concatenate([np.array([x.features[name] for name in names]).T for x in examples])
    is_right = np.concatenate([x.is_right for x in examples])
    weights = np.concatenate([x.weights for x in examples]).astype(np.float32)
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    # This takes features and a one to standard scores and a one.
    standard = np.diag(np.append(1 / deviation, 1))
    standard[-1, :-1] = -mean / deviation
    inputs = (np.column_stack([inputs, np.ones(len(inputs))]) @ standard).astype(np.float32)

    def split(values: Array) -> tuple[Array, Array, Array]:
        first, second, direct = np.split(values, np.cumsum([len(standard) * UNITS, UNITS]))
        return first.reshape(-1, UNITS), second, direct

    def loss(values: Array) -> tuple[float, Array]:
        first, second, direct = split(values.astype(np.float32))
        sums = np.maximum(inputs @ first, 0)
        odds = sums @ second + inputs @ direct
        slopes, decayed = weights * (expit(odds) - is_right), np.append(values[:-1], 0)
        gradient = (
            inputs.T @ ((sums > 0) * second * slopes[:, None]),
            slopes @ sums,
            slopes @ inputs,
        )
        total = (weights * (np.logaddexp(0, odds) - is_right * odds)).sum(dtype=float)
        return total + DECAY / 2 * decayed @ decayed, np.concatenate(
            gradient, axis=None
        ) + DECAY * decayed

    start = np.random.default_rng(number).normal(0, 0.1, (len(standard) + 1) * (UNITS + 1) - 1)
    best = minimize(loss, start, method="L-BFGS-B", jac=True, options={"maxiter": 200})
    first, second, direct = split(best.x)
    return ScoreNetwork(share, names, standard @ first, np.append(second, standard @ direct))


def fit_and_save(examples: list[tuple[int, Examples]]) -> None:
    rounds = [[x for stage, x in examples if stage == own] for own in range(len(ROUNDS))]
    saved = [[vars(fit(own, number)) for number in range(len(NETWORKS))] for own in rounds]
    text = json.dumps(saved, default=lambda array: array.round(3).tolist())
    Path(matching.__file__).with_name("scores.json").write_text(text + "\n")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=64, help="each takes about four seconds")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().cells)
    fit_and_save([one for seed in seeds for one in cell_examples(seed)])


if __name__ == "__main__":
    main()
