"""The trials that find what keeps a model from `import-mesh` from giving a pose."""

from dataclasses import replace

from afpose_core.inference.diagnosis import units
from afpose_core.inference.diagnosis.borders import part_at_the_border
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis
from afpose_core.inference.diagnosis.holes import part_without_readings
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.registration import misalignment
from afpose_core.inference.diagnosis.rescaling import (
    SUPPORTED,
    THOROUGH_EFFORT,
    ScaledMatch,
    ScaleTrials,
)
from afpose_core.steps import Steps


def set_up_fault(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    """Return the first fault that a trial confirms. The weakest evidence comes last."""
    trials = yield from ScaleTrials.from_inquiry(inquiry)
    scaled = yield from trials.other_unit()
    if scaled and max(scaled.depth, 1 / scaled.depth) > units.MAX_FOCAL_ERROR:
        return _unit_fault(inquiry, scaled)
    if apart := (yield from misalignment(inquiry.observation)):
        corrected = replace(inquiry.observation, depth=apart.corrected)
        if apart.is_clear:
            # The rim of a hole can pass for steps in depth, in a scene that has no others.
            return (yield from part_without_readings(inquiry)) or apart.diagnosis
        if (yield from _shows_a_part(replace(inquiry, observation=corrected))):
            return apart.diagnosis
    # Only a part's relief tells a small factor in depth from one in the focal length.
    zoomed = yield from trials.other_focal_length()
    if scaled and not (zoomed and zoomed.log_odds > scaled.log_odds):
        return _unit_fault(inquiry, scaled)
    if zoomed:
        return _focal_length_fault(inquiry, zoomed)
    return (yield from part_at_the_border(inquiry)) or (yield from part_without_readings(inquiry))


def _focal_length_fault(inquiry: Inquiry, match: ScaledMatch) -> Diagnosis:
    given = inquiry.observation.camera.fx
    return Diagnosis(
        Cause.FOCAL_LENGTH,
        f"{match.body.name} fits if the focal length is about {given * match.focal:.0f} pixels, "
        f"not {given:.0f}: check the camera's calibration, unless the part is "
        f"{match.focal:.2f} times the size of its mesh",
    )


def _unit_fault(inquiry: Inquiry, match: ScaledMatch) -> Diagnosis:
    assert inquiry.observation.depth is not None
    factor, distance = 1 / match.depth, float(match.pose.translation[2]) / match.depth
    factor = units.usual_factor(factor, 0.04)
    return units.unit_fault(factor, match.body, inquiry.observation.depth, distance)


def _shows_a_part(inquiry: Inquiry) -> Steps[bool]:
    trials = yield from ScaleTrials.from_inquiry(inquiry)
    matches = yield from trials.matches([(1.0, 1.0)], THOROUGH_EFFORT)
    return (yield from trials.confirmed(matches, SUPPORTED)) is not None
