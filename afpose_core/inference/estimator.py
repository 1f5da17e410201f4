"""The library's front door: an image and its camera in, poses out."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER, Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.detection import Detection
from afpose_core.inference.detector import Detector
from afpose_core.inference.fitting import ShapeFitter
from afpose_core.inference.refining import BodyRefiner, Look
from afpose_core.inference.shapes.finder import ShapeFinder
from afpose_core.inference.steps import Steps, finished
from afpose_core.inference.verification import Verifier, as_detection
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray, moved
from afpose_core.solving.solver import Belief

logger = logging.getLogger(__name__)

# The default `min_score`: for a probability, and for the class score of a model without a refiner.
MIN_PROBABILITY, MIN_CLASS_SCORE = 0.9, 0.5
# The refiner has the last word, so it also checks faint proposals, until this many have failed.
FAINT_SCORE, CLEAR_SCORE, MAX_FAINT = 0.1, 0.5, 3
# A first look whose score lies between these is followed by more.
HOPELESS_SCORE, SETTLED_SCORE = 0.3, 0.98
# The detector's own deviations: sideways in diameters, as a share of the distance, tilt and roll.
DETECTOR_SPREAD = np.array([0.08, 0.05, 0.2, 0.2])


class PoseEstimator:
    """Estimates poses from single frames, and keeps nothing between them. It serves one thread.

    `meshes`, by object name, replace those in the model's folder, and `None` there means no mesh.
    """

    def __init__(
        self,
        model: SavedModel,
        *,
        runtime: Runtime | None = None,
        min_score: float | None = None,
        meshes: Mapping[str, Mesh | None] | None = None,
        contours: bool = True,
    ) -> None:
        runtime, manifest = runtime or Runtime(), model.manifest
        self.model, self.min_score = model, min_score
        self.bodies = model.bodies(meshes or {})
        self.refiners: dict[str, BodyRefiner] = {}
        self.verifiers: dict[str, Verifier] = {}
        self._fitters = {n: ShapeFitter(b, contours=contours) for n, b in self.bodies.items()}
        self.shapes: ShapeFinder | None = None
        if manifest.detector is None:
            self.shapes = ShapeFinder(
                manifest, self.bodies, contours=contours, threads=runtime.threads
            )
            return
        self.detector = Detector(model, runtime, self.bodies)
        if manifest.refiner is None:
            logger.warning(
                "%s has no refiner, so its score cannot show whether the object is there",
                model.folder,
            )
            return
        run = runtime.load(model, "refiner")
        for kind, record in enumerate(manifest.objects):
            name = record.name
            self.refiners[name] = BodyRefiner(manifest.refiner, run, self.bodies[name], kind)
            self.verifiers[name] = Verifier(self._fitters[name], record.errors)

    @classmethod
    def load(
        cls,
        path: Path | str,
        *,
        runtime: Runtime | None = None,
        min_score: float | None = None,
        meshes: Mapping[str, Mesh | None] | None = None,
        contours: bool = True,
    ) -> PoseEstimator:
        model = SavedModel.load(path)
        return cls(model, runtime=runtime, min_score=min_score, meshes=meshes, contours=contours)

    @property
    def threshold(self) -> float:
        if self.min_score is not None:
            return self.min_score
        return MIN_PROBABILITY if self.can_follow else MIN_CLASS_SCORE

    @property
    def can_follow(self) -> bool:
        return bool(self.refiners or self.shapes)

    def body(self, name: str) -> Body:
        """Return an object's facts. One of unknown size is taken to be of a usual one."""
        return self.bodies.get(name) or Body(name, np.zeros(3), UNKNOWN_DIAMETER)

    def estimate(
        self, image: Image, camera: Camera, depth: Array | DepthImage | None = None
    ) -> list[Detection]:
        """Return every instance in an RGB `uint8` image, best first. `depth` is in metres."""
        return self.detect(Observation.from_image(image, camera, depth=depth))

    def detect(self, observation: Observation) -> list[Detection]:
        counts: Counter[str] = Counter()
        numbered = []
        for detection in self.search(observation):
            numbered.append(replace(detection, instance=counts[detection.object]))
            counts[detection.object] += 1
        return numbered

    def search(self, observation: Observation, known: Sequence[Detection] = ()) -> list[Detection]:
        """Return the instances that are not `known` already, best first."""
        if self.shapes:
            return finished(self.shapes.search(observation, known, self.threshold))
        if not self.refiners:
            rough = self.detector.detect(observation, self.threshold)
            return [self._with_depth(observation, detection) for detection in rough]
        return self._refined(observation, self.detector.propose(observation, FAINT_SCORE), known)

    def search_in_steps(
        self, observation: Observation, known: Sequence[Detection]
    ) -> Steps[list[Detection]]:
        """Search as a stream has time for it. With networks, each view is run between two steps."""
        if self.shapes:
            return (yield from self.shapes.search(observation, known, self.threshold))
        found: list[Detection] = []
        detector = self.detector.suited_to(observation.camera)
        with ThreadPoolExecutor(1) as aside:
            for view in detector.views(observation.camera):
                looking = aside.submit(detector.look, observation, view, FAINT_SCORE)
                # The next step waits for it, so a replay's poses do not depend on its speed.
                yield
                proposals = [one.detection for one in looking.result()]
                found += self._refined(observation, proposals, [*known, *found])
        return found

    def _refined(
        self, observation: Observation, proposals: Sequence[Detection], known: Sequence[Detection]
    ) -> list[Detection]:
        found: list[Detection] = []
        failures = Counter[str]()
        for proposal in proposals:
            held = sum(one.object == proposal.object for one in (*known, *found))
            # Beside a lone instance, faint proposals are mostly false. In a heap, many are not.
            patience = min(held - 1, MAX_FAINT) if held else MAX_FAINT
            is_faint = proposal.score < CLEAR_SCORE
            if is_faint and failures[proposal.object] >= patience:
                continue
            if self.is_among(proposal, [*known, *found]):
                continue
            detection = self._if_sure(self.examine(observation, proposal))
            if detection and not self.is_among(detection, [*known, *found]):
                found.append(replace(detection, origin=proposal.origin))
            else:
                failures[proposal.object] += is_faint
        return sorted(found, key=lambda detection: -detection.score)

    def examine(self, observation: Observation, proposal: Detection) -> Detection | None:
        """Return what the refiner makes of a proposal, whatever its score."""
        refiner, verifier = self.refiners[proposal.object], self.verifiers[proposal.object]
        if (first := refiner.follow(observation, proposal.pose.apply(refiner.body.centre))) is None:
            return None
        detection = verifier.detection(observation, [first])
        # Without depth or contours, only more crops can steady the distance.
        is_settled = detection.score > SETTLED_SCORE and len(detection.evidence) > 1
        if is_settled or detection.score < min(HOPELESS_SCORE, self.threshold):
            return detection
        looks = refiner.reframed(observation, first)
        return verifier.detection(observation, looks) if looks else None

    def follow(self, observation: Observation, name: str, expected: Pose) -> Detection | None:
        """Return the instance near a pose, from one well-aimed look."""
        return self.look_near(observation, name, expected)[0]

    def look_near(
        self, observation: Observation, name: str, expected: Pose
    ) -> tuple[Detection | None, Look | None]:
        """Return what `follow` does, and the refiner's look if the model has one."""
        if self.shapes:
            return self.shapes.follow(observation, name, expected, self.threshold), None
        refiner = self.refiners[name]
        look = refiner.follow(observation, expected.apply(refiner.body.centre), expected.rotation)
        detection = self.verifiers[name].detection(observation, [look]) if look else None
        return self._if_sure(detection), look

    def turned_like(self, detection: Detection, reference: Pose) -> Detection:
        """Return the symmetric twin of a detection that is closest to a reference."""
        if not (body := self.body(detection.object)).symmetries:
            return detection
        pose, covariance = body.symmetries.closest(detection.pose, reference), detection.covariance
        if covariance is not None:
            covariance = moved(covariance, pose.translation - detection.pose.translation)
        return replace(detection, pose=pose, covariance=covariance)

    def is_among(self, detection: Detection, others: Iterable[Detection]) -> bool:
        body = self.body(detection.object)
        centre = detection.pose.apply(body.centre)
        return any(
            body.is_same_instance(centre, one.pose.apply(body.centre))
            for one in others
            if one.object == detection.object
        )

    def _if_sure(self, detection: Detection | None) -> Detection | None:
        return detection if detection and detection.score >= self.threshold else None

    def _with_depth(self, observation: Observation, detection: Detection) -> Detection:
        """Correct the pose of a model without a refiner. Its score stays the class score."""
        if observation.depth is None:
            return detection
        if (body := self.body(detection.object)).mesh is None:
            return replace(detection, depth_fault="a model without a refiner needs a mesh for it")
        pose = body.centred(detection.pose)
        deviations = DETECTOR_SPREAD * (body.diameter, np.linalg.norm(pose.translation), 1, 1)
        prior = Belief.from_covariance(pose, along_the_ray(pose.translation, deviations**2))
        fit = self._fitters[body.name].fit(observation, prior, None)
        if not fit.evidence:
            return replace(detection, depth_fault=fit.depth_fault)
        fit = replace(fit, evidence=(*detection.evidence, *fit.evidence))
        return replace(as_detection(fit, body, detection.score), origin=detection.origin)
