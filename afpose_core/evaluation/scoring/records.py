"""What a summary keeps of each frame, so that a later run can be compared with it."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import BaseModel, Field

from afpose_core.evaluation.scoring import Sample
from afpose_core.evaluation.scoring.instances import InstanceResult
from afpose_core.models.error_model import WRONG_ANGLE, WRONG_DIAMETERS

# Two runs on one recording agree to these limits, which allow for rounding and library versions.
SAME_METRES, SAME_QUATERNION, SAME_GREY_LEVELS = 1e-4, 1e-3, 1
THUMBNAIL_SIZE = (8, 6)


class InstanceRecord(BaseModel):
    """A true pose, and the errors of its estimate, unless that was missing or wrong."""

    object: str
    position_m: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float]
    translation_mm: float | None = None
    rotation_deg: float | None = None

    @classmethod
    def from_row(cls, row: InstanceResult) -> InstanceRecord:
        record = cls(
            object=row.known.name,
            position_m=row.truth.pose.translation.round(6).tolist(),
            quaternion_xyzw=row.truth.pose.as_quaternion_xyzw().round(6).tolist(),
        )
        errors, is_near = row.errors, row.distance <= WRONG_DIAMETERS
        if errors and is_near and errors.rotation_deg <= np.degrees(WRONG_ANGLE):
            record.translation_mm = round(errors.translation_mm, 3)
            record.rotation_deg = round(errors.rotation_deg, 3)
        return record

    def has_truth_of(self, other: InstanceRecord) -> bool:
        ours, theirs = np.array(self.quaternion_xyzw), np.array(other.quaternion_xyzw)
        return bool(
            np.allclose(self.position_m, other.position_m, rtol=0, atol=SAME_METRES)
            and min(np.linalg.norm(ours - theirs), np.linalg.norm(ours + theirs)) < SAME_QUATERNION
        )


class FrameRecord(BaseModel):
    """A frame is recognised by its stamp and its true poses, or with no truth by a thumbnail.

    `wrong` and `unjudged` name the object of each such pose.
    """

    bag: str = ""
    stamp_ns: int | None = None
    thumbnail: str = Field(default="", pattern="^([0-9a-f]{96})?$")
    instances: list[InstanceRecord] = []
    wrong: list[str] = []
    unjudged: list[str] = []

    @classmethod
    def from_sample(cls, sample: Sample, rows: Sequence[InstanceResult]) -> FrameRecord:
        record = cls(
            stamp_ns=sample.stamp if sample.is_stamp_recorded else None,
            instances=sorted(map(InstanceRecord.from_row, rows), key=lambda one: one.position_m),
        )
        if sample.observe and sample.is_stamp_recorded and not sample.truths:
            grey = cv2.cvtColor(sample.observe().image, cv2.COLOR_RGB2GRAY)
            small = cv2.resize(grey, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            record.thumbnail = small.tobytes().hex()
        return record

    def is_same_frame(self, other: FrameRecord) -> bool:
        if self.stamp_ns != other.stamp_ns or len(self.instances) != len(other.instances):
            return False
        levels = zip(bytes.fromhex(self.thumbnail), bytes.fromhex(other.thumbnail), strict=False)
        return all(abs(ours - theirs) <= SAME_GREY_LEVELS for ours, theirs in levels) and all(
            map(InstanceRecord.has_truth_of, self.instances, other.instances)
        )
