"""The library's front door: an image and its camera in, poses out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from afpose_core.arrays import Image, image_size
from afpose_core.errors import ImageError
from afpose_core.files.images import check_size
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.detector import Detector
from afpose_core.inference.refining import Fit, ObjectRefiner
from afpose_core.inference.uncertainty import calibrated, moved
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel

MIN_SCORE = 0.5
# The refiner has the last word, so it also checks a few of the detector's faint proposals.
FAINT_SCORE, CLEAR_SCORE, MAX_FAINT = 0.1, 0.35, 2
# Two estimates whose centres line up to this share of a diameter are of the same instance.
SAME_INSTANCE = 0.25


class PoseEstimator:
    """Estimates poses from single images, and keeps nothing between them. It serves one thread."""

    def __init__(
        self, model: SavedModel, *, runtime: Runtime | None = None, min_score: float = MIN_SCORE
    ) -> None:
        runtime, manifest = runtime or Runtime(), model.manifest
        self.model, self.min_score = model, min_score
        self.detector = Detector(manifest, runtime.load(model, "detector"))
        self.refiners: dict[str, ObjectRefiner] = {}
        if manifest.refiner is not None:
            run = runtime.load(model, "refiner")
            for kind, record in enumerate(manifest.objects):
                self.refiners[record.name] = ObjectRefiner(manifest.refiner, run, record, kind)

    @classmethod
    def load(
        cls, path: Path | str, *, runtime: Runtime | None = None, min_score: float = MIN_SCORE
    ) -> PoseEstimator:
        return cls(SavedModel.load(path), runtime=runtime, min_score=min_score)

    def estimate(self, image: Image, camera: Camera) -> list[Detection]:
        """Return every instance in an RGB `uint8` image, best first."""
        camera = checked_camera(image, camera)
        counts: Counter[str] = Counter()
        numbered = []
        for detection in self.search(image, camera):
            numbered.append(replace(detection, instance=counts[detection.object]))
            counts[detection.object] += 1
        return numbered

    def search(
        self, image: Image, camera: Camera, known: Sequence[Detection] = ()
    ) -> list[Detection]:
        """Return the instances that are not `known` already, best first."""
        if not self.refiners:
            return self.detector.detect(image, camera, self.min_score)
        found: list[Detection] = []
        # Faint proposals are mostly false, and not worth delaying an object that is already held.
        faint = Counter({one.object: MAX_FAINT for one in known})
        for proposal in self.detector.propose(image, camera, FAINT_SCORE):
            if self.is_among(proposal, [*known, *found]):
                continue
            faint[proposal.object] += proposal.score < CLEAR_SCORE
            if faint[proposal.object] > MAX_FAINT:
                continue
            refiner = self.refiners[proposal.object]
            fit = refiner.refine(image, camera, proposal.pose.apply(refiner.centre))
            detection = self.accept(proposal, fit)
            if detection and not self.is_among(detection, [*known, *found]):
                found.append(detection)
        return sorted(found, key=lambda detection: -detection.score)

    def accept(self, earlier: Detection, fit: Fit | None) -> Detection | None:
        """Return a detection updated from a fit, if that scores well enough to be published."""
        if fit is None or fit.score < self.min_score:
            return None
        refiner = self.refiners[earlier.object]
        pose, covariance = fit.pose, None
        if refiner.record.calibration is not None:
            pose, covariance = calibrated(fit, refiner.record.calibration, refiner.symmetries)
        return replace(earlier, score=fit.score, pose=pose, covariance=covariance)

    def turned_like(self, detection: Detection, reference: Pose) -> Detection:
        """Return the symmetric twin of a detection that is closest to a reference."""
        pose = self.refiners[detection.object].symmetries.closest(detection.pose, reference)
        if detection.covariance is None or pose is detection.pose:
            return replace(detection, pose=pose)
        covariance = moved(detection.covariance, pose.translation - detection.pose.translation)
        return replace(detection, pose=pose, covariance=covariance)

    def is_among(self, detection: Detection, others: Iterable[Detection]) -> bool:
        refiner = self.refiners[detection.object]
        own = detection.pose.apply(refiner.centre)
        centres = [
            one.pose.apply(refiner.centre) for one in others if one.object == detection.object
        ]
        return any(
            np.linalg.norm(own * np.linalg.norm(centre) / np.linalg.norm(own) - centre)
            < SAME_INSTANCE * refiner.diameter
            for centre in centres
        )


def checked_camera(image: Image, camera: Camera) -> Camera:
    """Refuse an image of the wrong kind, and return the camera with its size."""
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
        kind = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image)
        raise ImageError(f"the image must be RGB uint8, height x width x 3, not {kind}")
    check_size(image_size(image), "the image")
    return camera.for_size(image_size(image))
