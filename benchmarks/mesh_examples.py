"""Right and wrong poses of meshes in RGB-D frames, for `mesh_scores.py` to fit weights to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.projection import window_of
from afpose_core.datasets import Dataset, Frame, load_dataset
from afpose_core.datasets.loading import object_ids
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import angle_between
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.proposers.templates import TemplateProposer
from afpose_core.inference.rivals import shortfalls
from afpose_core.inference.score import Scorer, conditions, contest_conditions
from afpose_core.inference.select import Placement, is_excluded
from afpose_core.inference.shape import compared
from afpose_core.inference.sizes import other_sizes
from afpose_core.matching import FramePyramid, TemplateSearch
from afpose_core.models.conversions import import_meshes
from afpose_core.models.error_model import WRONG_ANGLE, LogisticWeights
from afpose_core.observation import Observation
from afpose_core.steps import finished

# In diameters: a pose is right within the first, and wrong beyond the second or WRONG_ANGLE.
RIGHT, WRONG = 0.08, 0.15
# A wrong pose looks like a true instance if less than this share of its pixels differ.
LOOK_ALIKE = 0.2
# How many proposals of each mesh are tried, and how many flips of the first few right poses.
PROPOSALS, FLIPS, FLIPPED_POSES = 10, 4, 6
# This many right poses of a frame also meet their mesh in other sizes.
RESIZED_POSES = 3


type Features = dict[str, float]


class Described(NamedTuple):
    """A fitted pose's `conditions`, which choose the weights that score it, and its features."""

    conditions: frozenset[str]
    features: Features

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> Described:
        return cls(conditions(hypothesis), hypothesis.features)


@dataclass
class Source:
    """A set's frames, and a model of all its meshes.

    If it is not `is_complete`, a pose far from every label may be right.
    """

    name: str
    dataset: Dataset
    estimator: PoseEstimator
    is_generated: bool
    is_complete: bool

    @classmethod
    def load(
        cls,
        root: Path,
        models: Path,
        *,
        split: str = "test",
        step: int = 1,
        is_generated: bool = False,
        is_complete: bool = True,
    ) -> Source:
        """As in `import-mesh`, symmetries are found for a recorded mesh that has none listed."""
        ids = object_ids(root, ())
        dataset = load_dataset(root, split=split, objects=ids, with_empty_frames=True)
        if not (folder := models / root.name).exists():
            parts = [
                one
                if is_generated or one.symmetries
                else replace(one, symmetries=find_symmetries(one.mesh, with_colours=True))
                for one in dataset.objects.values()
            ]
            models.mkdir(parents=True, exist_ok=True)
            import_meshes(parts, folder)
        dataset = replace(dataset, frames=dataset.frames[::step])
        return cls(root.name, dataset, PoseEstimator.load(folder), is_generated, is_complete)

    def observations(self) -> Iterator[tuple[Frame, Observation]]:
        for frame in self.dataset.frames:
            image, depth = frame.read_image(), frame.read_depth()
            yield frame, Observation.from_image(image, frame.camera, depth=depth)

    def examples(self) -> Iterator[tuple[Frame, Observation]]:
        """Yield the observations to fit to: two in three generated ones are `miscalibrated`."""
        for frame, observation in self.observations():
            if self.is_generated and frame.number % 3:
                rng = np.random.default_rng([frame.number, *b"g", *self.name.encode()])
                frame, observation = miscalibrated(frame, observation, rng)
            yield frame, observation

    def errors(self, frame: Frame, name: str, pose: Pose) -> Array:
        """Return a pose's error from each instance (n, 2), in diameters and in radians."""
        known = next(one for one in self.dataset.objects.values() if one.name == name)
        points = known.mesh.vertices[:: 1 + len(known.mesh.vertices) // 100]
        errors = np.tile((np.inf, np.pi), (len(frame.instances), 1))
        for error, instance in zip(errors, frame.instances, strict=True):
            if instance.object_id == known.id:
                truth = known.symmetries.closest(instance.pose, pose)
                distance = np.linalg.norm(pose.apply(points) - truth.apply(points), axis=1).mean()
                error[:] = distance / known.diameter, angle_between(pose.rotation, truth.rotation)
        return errors

    def is_right(self, frame: Frame, hypothesis: Hypothesis) -> bool | None:
        """Return None for a pose that is neither clearly right nor clearly wrong."""
        pose = hypothesis.body.uncentred(hypothesis.pose)
        distances, angles = self.errors(frame, hypothesis.body.name, pose).T
        nearest = distances[angles < WRONG_ANGLE].min(initial=np.inf)
        may_be_unlabelled = not self.is_complete and 0.4 < distances.min(initial=np.inf) < np.inf
        # A can's label may be turned about its axis, away from the print that the image shows.
        may_be_mislabelled = not self.is_generated and not hypothesis.features["print_unconfirmed"]
        is_open = may_be_unlabelled or (may_be_mislabelled and distances.min(initial=1) < 0.5)
        return True if nearest < RIGHT else None if nearest < WRONG or is_open else False

    def looks_like_an_instance(self, frame: Frame, hypothesis: Hypothesis) -> bool:
        own = hypothesis.agreement.depth
        drawn, shape = own.projection, np.add(own.projection.depth.shape, 40)
        for instance in frame.instances:
            body = self.estimator.body(self.dataset.objects[instance.object_id].name)
            truth = body.centred(instance.pose)
            if np.linalg.norm(truth.translation - drawn.pose.translation) < 0.3 * body.diameter:
                both = (hypothesis.body, hypothesis.agreement.pose), (body, truth)
                first, second = (
                    window_of(one.depth, drawn.corner - 20 - one.corner, shape)
                    for one in (compared(own.frame, *x, drawn.level).projection for x in both)
                )
                differ = (np.abs(first - second) > 1.5 * own.tolerance).view(np.uint8)
                if cv2.erode(differ, np.ones((2, 2))).sum() < LOOK_ALIKE * (first > 0).sum():
                    return True
        return False


def scored_with(estimator: PoseEstimator, weights: list[LogisticWeights]) -> PoseEstimator:
    other, scorers = copy(estimator), dict.fromkeys(estimator.bodies, Scorer(weights))
    other.pipeline = replace(estimator.pipeline, scorers=scorers)
    return other


def seeking(estimator: PoseEstimator, name: str) -> PoseEstimator:
    """Return the estimator as if its model had only one of its meshes."""
    alone, proposer = copy(estimator), TemplateProposer({name: estimator.body(name)}, threads=0)
    alone.pipeline = replace(estimator.pipeline, proposers=[proposer])
    return alone


@dataclass
class Examples:
    """The `right` poses, and the `wrong` ones that no right one would displace.

    Each of `pairs` has the conditions of a contest, a right pose's shortfalls against a wrong one
    of the same place, and both poses.
    """

    right: list[Described] = field(default_factory=list)
    wrong: list[Described] = field(default_factory=list)
    pairs: list[tuple[frozenset[str], Features, Described, Described]] = field(default_factory=list)


def collect(source: Source, absent: Source | None = None) -> Examples:
    """`absent` has further meshes to seek, which none of the frames shows."""
    examples, pipeline = Examples(), source.estimator.pipeline
    rng = np.random.default_rng(list(source.name.encode()))
    for frame, observation in source.examples():
        counts = Counter(source.dataset.objects[one.object_id].name for one in frame.instances)
        fitted = fitted_proposals(source.estimator, observation, counts)
        labels = {one: source.is_right(frame, one) for one in fitted}
        right, wrong = ([one for one in fitted if labels[one] is x] for x in (True, False))
        placed = [Placement.from_hypothesis(one) for one in right]
        for index, one in enumerate(right):
            rivals = list(filter(placed[index].excludes, wrong))
            motions = pipeline.similar[one.body.name].near_symmetries[
                : FLIPS * (index < FLIPPED_POSES)
            ]
            flips = [pipeline.fit(observation, one.restarted(one.pose @ x)) for x in motions]
            for flip in filter(None, (*flips, one.runner_up)):
                rivals += [flip] * (not flip.reason and source.is_right(frame, flip) is False)
            if index < RESIZED_POSES:
                sizes = rng.choice(other_sizes(one.body), 2, replace=False)
                copies = (pipeline.fit(observation, size.in_place_of(one)) for size in sizes)
                rivals += [copy for copy in copies if not copy.reason]
            examples.pairs += [
                (
                    contest_conditions(one),
                    shortfalls(one, x),
                    *map(Described.from_hypothesis, (one, x)),
                )
                for x in rivals
            ]
        wrong = [
            x
            for x in wrong
            if not is_excluded(x, placed) and not source.looks_like_an_instance(frame, x)
        ]
        wrong += fitted_proposals(absent.estimator, observation, Counter()) if absent else []
        examples.right += map(Described.from_hypothesis, right)
        examples.wrong += map(Described.from_hypothesis, one_for_each_place(wrong))
    return examples


def fitted_proposals(
    estimator: PoseEstimator, observation: Observation, counts: Counter[str]
) -> list[Hypothesis]:
    pyramid, fitted = finished(FramePyramid.from_observation(observation)), []
    for body, templates in estimator.pipeline.proposers[0].templates.items():
        count = PROPOSALS + 2 * counts[body.name]
        poses = finished(TemplateSearch(pyramid, templates).best_poses(count=count))
        for pose in islice(map(Pose, poses.rotations, poses.centres), count):
            one = estimator.pipeline.fit(observation, Hypothesis.from_depth_pose(body, pose))
            if not one.reason and not any(map(one.is_same, fitted)):
                fitted.append(one)
    return fitted


def one_for_each_place(poses: list[Hypothesis]) -> Iterator[Hypothesis]:
    """The many poses of a nearly symmetric mesh would outweigh all others."""
    for index, one in enumerate(poses):
        centres = [other.pose.translation for other in poses[:index] if other.body is one.body]
        if all(
            np.linalg.norm(x - one.pose.translation) > 0.05 * one.body.diameter for x in centres
        ):
            yield one


def miscalibrated(
    frame: Frame, observation: Observation, rng: np.random.Generator
) -> tuple[Frame, Observation]:
    """Make a generated frame disagree with its meshes as real ones do, and lose faint edges."""
    scale, camera = rng.normal(1, 0.006), observation.camera
    coarse = rng.normal(0, rng.uniform(0.5, 1.5), (7, 9, 2))
    coarse += cv2.resize(rng.normal(0, 2, (2, 3, 2)), (9, 7))
    places = camera.pixel_grid() + cv2.resize(coarse, camera.size, interpolation=cv2.INTER_CUBIC)
    image = cv2.remap(
        observation.image,
        places.astype(np.float32),
        None,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_REFLECT,
    )
    black, white = np.quantile(image, (rng.uniform(0, 0.35), rng.uniform(0.75, 1)))
    image = image + rng.normal(0, rng.uniform(0, 2), image.shape)
    image = image.clip(black, max(white, black + 40)) + rng.normal(0, 1.5, image.shape)
    image, depth = image.clip(0, 255).astype(np.uint8), observation.depth.metres * np.float32(scale)
    instances = tuple(
        replace(one, pose=replace(one.pose, translation=scale * one.pose.translation))
        for one in frame.instances
    )
    return replace(frame, instances=instances), Observation.from_image(image, camera, depth=depth)
