"""Scoring detections against true poses, one frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.evaluation import metrics
from afpose_core.evaluation.nearest import in_compact_blocks
from afpose_core.evaluation.scoring.bop import MAX_VERTICES, extreme_points
from afpose_core.evaluation.scoring.matching import MAX_DISTANCE, match
from afpose_core.evaluation.scoring.samples import Sample, Truth
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.detection import Detection
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared

ADD_THRESHOLD_DIAMETERS = 0.1


@dataclass(frozen=True)
class PoseErrors:
    """How far one estimate is off. Errors in pixels need a camera, and the last a covariance."""

    add_mm: float
    add_s_mm: float
    translation_mm: float
    rotation_deg: float
    mssd_mm: float
    projection_px: float | None
    mspd_px: float | None
    mahalanobis_squared: float | None


@dataclass(frozen=True, eq=False)
class InstanceResult:
    """One true instance, and its estimate or else the reason why it was missed."""

    frame: str
    scene: int
    number: int
    known: KnownObject
    truth: Truth
    stamp: int
    detection: Detection | None = None
    errors: PoseErrors | None = None
    miss_reason: str = ""

    @property
    def distance(self) -> float:
        """ADD in diameters, or ADD-S for a symmetric object. A miss is infinitely far."""
        if self.errors is None:
            return np.inf
        millimetres = self.errors.add_s_mm if self.known.symmetries else self.errors.add_mm
        return millimetres / 1000 / self.known.diameter

    @property
    def correct(self) -> bool:
        return self.distance < ADD_THRESHOLD_DIAMETERS


def score_sample(
    sample: Sample, detections: Sequence[Detection], objects: Mapping[str, KnownObject]
) -> Iterator[InstanceResult]:
    """Yield a row for each true instance that counts.

    As in BOP, a frame that is known to hold n instances takes the n best detections. Otherwise each
    instance takes the best detection that is near it.
    """
    for name, known in objects.items():
        truths = [truth for truth in sample.truths if truth.name == name and truth.counts]
        own, limit = [one for one in detections if one.object == name], MAX_DISTANCE
        if sample.is_complete:
            own, limit = own[: len(truths)], np.inf
        pairs = match(
            [one.pose for one in own], [truth.pose for truth in truths], known, limit=limit
        )
        found = {index: own[estimate] for estimate, index in pairs.items()}
        for index, truth in enumerate(truths):
            detection = found.get(index)
            errors = measure(detection, truth.pose, known, sample.camera) if detection else None
            yield InstanceResult(
                sample.name,
                sample.scene,
                sample.number,
                known,
                truth,
                sample.stamp,
                detection,
                errors,
            )


@lru_cache(maxsize=64)
def judged_points(known: KnownObject) -> Array:
    """Return the vertices that ADD and ADD-S are averaged over."""
    return in_compact_blocks(known.mesh.vertices[:: -(-len(known.mesh.vertices) // MAX_VERTICES)])


def measure(
    detection: Detection, truth: Pose, known: KnownObject, camera: Camera | None
) -> PoseErrors:
    estimate, symmetries = detection.pose, known.symmetries
    points, outer = judged_points(known), extreme_points(known)
    nearest = symmetries.closest(truth, estimate)
    return PoseErrors(
        add_mm=1000 * metrics.add(estimate, truth, points),
        add_s_mm=1000 * metrics.add_s(estimate, truth, points),
        translation_mm=1000 * metrics.translation_error(estimate, nearest),
        rotation_deg=float(np.degrees(metrics.rotation_error(estimate, nearest))),
        mssd_mm=1000 * metrics.mssd(estimate, truth, outer, symmetries),
        projection_px=metrics.projection_error(estimate, nearest, points, camera)
        if camera
        else None,
        mspd_px=metrics.mspd(estimate, truth, outer, symmetries, camera) if camera else None,
        mahalanobis_squared=None
        if detection.covariance is None
        else mahalanobis_squared(estimate.log_from(nearest), detection.covariance),
    )


def summarise(rows: Sequence[InstanceResult]) -> dict[str, Any]:
    """Return shares, in which a miss fails, and means over what was found, or `None`."""
    found = [(row, row.errors) for row in rows if row.errors is not None]

    def share(right: Callable[[InstanceResult, PoseErrors], Any]) -> float | None:
        return sum(float(np.mean(right(*pair))) for pair in found) / len(rows) if rows else None

    def mean(values: Sequence[float]) -> float | None:
        return float(np.mean(values)) if values else None

    def diameters(row: InstanceResult, millimetres: float) -> float:
        return millimetres / 1000 / row.known.diameter

    def within(pixels: float | None, limits: Any) -> Any:
        return pixels is not None and pixels < limits

    squares = [e.mahalanobis_squared for _, e in found if e.mahalanobis_squared is not None]
    has_camera = not found or any(errors.projection_px is not None for _, errors in found)
    return {
        "frames": len({(row.frame, row.scene, row.number) for row in rows}),
        "instances": len(rows),
        "missed": len(rows) - len(found),
        "add": share(lambda row, _: row.correct),
        "add_s": share(lambda row, e: diameters(row, e.add_s_mm) < ADD_THRESHOLD_DIAMETERS),
        "mte_mm": mean([errors.translation_mm for _, errors in found]),
        "mre_deg": mean([errors.rotation_deg for _, errors in found]),
        "within_5cm_5deg": share(lambda _, e: e.translation_mm < 50 and e.rotation_deg < 5),
        "projection_5px": share(lambda _, e: within(e.projection_px, 5)) if has_camera else None,
        "inside_95_ellipsoid": mean([square < ELLIPSOID_95 for square in squares]),
    }
