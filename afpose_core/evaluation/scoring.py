"""Scoring detections against true poses, one frame at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from afpose_core.datasets import Dataset, Frame, KnownObject
from afpose_core.evaluation import metrics
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared

ADD_THRESHOLD_DIAMETERS = 0.1
MAX_VERTICES = 50_000
MAX_SYMMETRIC_VERTICES = 2_000
BOP_STEPS = np.arange(1, 11)


@dataclass(frozen=True, eq=False)
class Sample:
    """A frame to score. `truths` pairs an object's name with a pose, and `stamp` is in ns."""

    name: str
    scene: int
    number: int
    camera: Camera | None
    truths: tuple[tuple[str, Pose], ...]
    observe: Callable[[], Observation] | None = None
    stamp: int = 0

    @classmethod
    def from_frame(cls, dataset: Dataset, frame: Frame, *, depth: bool = False) -> Sample:
        def observe() -> Observation:
            metres = frame.read_depth() if depth else None
            return Observation.from_image(frame.read_image(), frame.camera, depth=metres)

        truths = tuple((dataset.objects[one.object_id].name, one.pose) for one in frame.instances)
        name = frame.image_path.relative_to(dataset.root).as_posix()
        return cls(name, frame.scene, frame.number, frame.camera, truths, observe)


@dataclass(frozen=True)
class Errors:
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
class Row:
    """One true instance, and its estimate unless it was missed."""

    frame: str
    scene: int
    number: int
    known: KnownObject
    truth: Pose
    image_width: int | None
    detection: Detection | None = None
    errors: Errors | None = None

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
) -> Iterator[Row]:
    """Match an object's n true instances with its n best detections, each to the nearest."""
    width = sample.camera.size[0] if sample.camera and sample.camera.size else None
    for name, known in objects.items():
        truths = [pose for label, pose in sample.truths if label == name]
        place = sample.name, sample.scene, sample.number, known
        for detection in [one for one in detections if one.object == name][: len(truths)]:
            centre = detection.pose.apply(known.mesh.centre)
            gaps = [np.linalg.norm(pose.apply(known.mesh.centre) - centre) for pose in truths]
            truth = truths.pop(int(np.argmin(gaps)))
            yield Row(
                *place, truth, width, detection, measure(detection, truth, known, sample.camera)
            )
        yield from (Row(*place, truth, width) for truth in truths)


def count_wrong(detections: Sequence[Detection], truths: Sequence[Pose], known: KnownObject) -> int:
    """Count the poses of an object that are of no use. A true instance excuses only one."""
    points, left = (
        known.mesh.vertices[:: -(-len(known.mesh.vertices) // MAX_VERTICES)],
        list(truths),
    )
    for detection in detections:
        for truth in left:
            if not metrics.is_wrong(
                detection.pose, truth, points, known.symmetries, known.diameter
            ):
                left.remove(truth)
                break
    return len(detections) - (len(truths) - len(left))


def measure(detection: Detection, truth: Pose, known: KnownObject, camera: Camera | None) -> Errors:
    estimate, symmetries, vertices = detection.pose, known.symmetries, known.mesh.vertices
    points = vertices[:: -(-len(vertices) // MAX_VERTICES)]
    outer = points
    if symmetries:
        outer = known.mesh.hull[:: -(-len(known.mesh.hull) // MAX_SYMMETRIC_VERTICES)]
    twin = symmetries.closest(truth, estimate)
    return Errors(
        add_mm=1000 * metrics.add(estimate, truth, points),
        add_s_mm=1000 * metrics.add_s(estimate, truth, points),
        translation_mm=1000 * metrics.translation_error(estimate, twin),
        rotation_deg=float(np.degrees(metrics.rotation_error(estimate, twin))),
        mssd_mm=1000 * metrics.mssd(estimate, truth, outer, symmetries),
        projection_px=metrics.projection_error(estimate, twin, points, camera) if camera else None,
        mspd_px=metrics.mspd(estimate, truth, outer, symmetries, camera) if camera else None,
        mahalanobis_squared=None
        if detection.covariance is None
        else mahalanobis_squared(estimate.change_from(twin), detection.covariance),
    )


def summarise(rows: Sequence[Row]) -> dict[str, Any]:
    """Return shares, in which a miss is wrong, and means over what was found, or `None`."""
    found = [(row, row.errors) for row in rows if row.errors is not None]

    def share(right: Callable[[Row, Errors], Any]) -> float | None:
        return sum(float(np.mean(right(*pair))) for pair in found) / len(rows) if rows else None

    def mean(values: Sequence[float]) -> float | None:
        return float(np.mean(values)) if values else None

    def diameters(row: Row, millimetres: float) -> float:
        return millimetres / 1000 / row.known.diameter

    def within(pixels: float | None, limits: Any) -> Any:
        return pixels is not None and pixels < limits

    squares = [e.mahalanobis_squared for _, e in found if e.mahalanobis_squared is not None]
    has_camera = any(row.image_width for row in rows)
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
        "mssd_recall": share(lambda row, e: diameters(row, e.mssd_mm) < 0.05 * BOP_STEPS),
        "mspd_recall": share(
            lambda row, e: within(e.mspd_px, 5 * BOP_STEPS * (row.image_width or 0) / 640)
        )
        if has_camera
        else None,
        "inside_95_ellipsoid": mean([square < ELLIPSOID_95 for square in squares]),
    }
