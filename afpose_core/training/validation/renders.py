"""Validation renders, which differ from those that a model trains on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import KnownObject
from afpose_core.evaluation.breakdown import follow_from
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.geometry import Camera
from afpose_core.geometry.body import Body
from afpose_core.inference.neural.decoding import CentreDecoder, Peak
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.networks.graph import Runner
from afpose_core.networks.inputs import standardise
from afpose_core.networks.refiner import Refiner
from afpose_core.observation import Observation
from afpose_core.render.scenery import Scenery, stock_photographs
from afpose_core.training.locator.patches import Patches
from afpose_core.training.settings import RobustSettings
from afpose_core.training.synthesis.augmentation import vary_colour, vary_sensor
from afpose_core.training.synthesis.scenes import Composer, Composite
from afpose_core.training.synthesis.subjects import Subject

OCCLUDED_SHARE, MIN_VISIBLE = 0.5, 0.25
SCENERY_SEED, SCENERY_STOCK = 2**31, 80
# The seeds of each use, apart from training's.
REPORT, PROGRESS, PRECISION = 2, 4, 3
PROGRESS_RENDERS = 40


@dataclass(frozen=True, eq=False)
class ValidationRenders:
    """Another shader draws the objects, among other photographs and solids. Half are occluded."""

    composer: Composer
    camera: Camera

    @classmethod
    def from_subjects(
        cls, subjects: Sequence[Subject], camera: Camera, *, stock: int = SCENERY_STOCK
    ) -> ValidationRenders:
        photographs = stock_photographs(held_out=True)
        scenery = Scenery(SCENERY_SEED, photographs, stock=min(stock, SCENERY_STOCK))
        settings = RobustSettings(occlusion_probability=OCCLUDED_SHARE, heap_probability=0)
        return cls(Composer(subjects, scenery, settings, plain=True), camera)

    @property
    def objects(self) -> dict[str, KnownObject]:
        return {subject.known.name: subject.original for subject in self.composer.subjects}

    def samples(self, count: int, *, stream: int = REPORT) -> Iterator[Sample]:
        """Yield frames of one instance each, taking the objects in turn."""
        subjects, camera = self.composer.subjects, self.camera
        for number in range(count):
            rng, subject = (
                np.random.default_rng([number, 0, stream]),
                subjects[number % len(subjects)],
            )
            view = subject.sample_view(rng, real_share=0)
            span = camera.fx * subject.known.diameter / view.distance
            scene = self.composer.backdrop(camera, span, rng)
            direction = camera.unproject(rng.uniform(0.2, 0.8, 2) * camera.known_size)
            self.composer.place(scene, subject, view, direction, rng)
            yield as_sample(scene, number, rng)

    def locator_accuracy(self, patches: Patches, run: Runner) -> float:
        """Return the share of patches with objects in which the locator's best proposal is one."""
        unseen, right = replace(patches, composer=self.composer), []
        for number in range(2 * PROGRESS_RENDERS):
            image, scene = unseen.draw(np.random.default_rng([number, 1, PROGRESS]))
            if scene.instances:
                decoder = CentreDecoder(patches.locator, scene.camera, self._bodies)
                peaks = decoder.peaks(run(standardise(image)), 0.05)
                right.append(bool(peaks) and self._is_one_of(peaks[0], scene))
        return float(np.mean(right))

    def refiner_accuracy(self, architecture: Refiner, run: Runner) -> float:
        """Return the share of renders that pass ADD, when the refiner starts near the object."""
        refiners = {
            b.name: BodyRefiner(architecture, run, b, k) for k, b in enumerate(self._bodies)
        }
        rng, objects = np.random.default_rng(0), self.objects
        passes = [
            follow_from(refiners[truth.name], observation, truth, objects[truth.name], rng)
            for observation, truth in self._progress_frames
        ]
        return float(np.mean(passes))

    def _is_one_of(self, peak: Peak, scene: Composite) -> bool:
        body = self._bodies[peak.kind]
        return any(
            body.is_same_instance(peak.pose.apply(body.centre), one.pose.apply(body.centre))
            for one in scene.instances
            if one.known.name == body.name
        )

    @cached_property
    def _bodies(self) -> list[Body]:
        return [
            Body(s.known.name, s.known.mesh.centre, s.known.diameter, s.known.symmetries, s.up)
            for s in self.composer.subjects
        ]

    @cached_property
    def _progress_frames(self) -> list[tuple[Observation, Truth]]:
        samples = self.samples(PROGRESS_RENDERS, stream=PROGRESS)
        return [(one.observe(), truth) for one in samples if one.observe for truth in one.truths]


def as_sample(scene: Composite, number: int, rng: np.random.Generator) -> Sample:
    """Take a scene through a camera's sensor. An instance that is mostly hidden does not count."""
    image: Image = vary_sensor(scene.image, rng, magnification=1)
    image = vary_colour(image, rng, strength=0.5, grey_probability=0)
    shares: Array = np.array([scene.visible(index) for index in range(len(scene.instances))])
    truths = tuple(
        Truth(one.known.name, one.pose, visible=share, counts=share >= MIN_VISIBLE)
        for one, share in zip(scene.instances, shares.tolist(), strict=True)
    )
    observe = partial(Observation, image, scene.camera)
    return Sample(f"render {number}", 0, number, scene.camera, truths, observe)
