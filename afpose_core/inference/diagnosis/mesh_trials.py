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

# A scene often has a similar object that differs in size by up to this factor. So it takes these
# log odds to blame the unit for one.
MAX_SIMILAR_FACTOR, CONFIRMED_IF_SIMILAR = 3.0, 5.0


def set_up_fault(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    """Return the first fault that a trial confirms."""
    trials = yield from ScaleTrials.from_inquiry(inquiry)
    if any(one.runner_up for one in inquiry.selection.withheld):
        return (yield from _slight_fault(inquiry, trials))
    scaled = yield from trials.other_unit()
    if scaled and scaled.factor > MAX_SIMILAR_FACTOR:
        return _unit_fault(inquiry, scaled)
    apart = None if inquiry.is_too_far else (yield from misalignment(inquiry.observation))
    if apart and not apart.is_clear:
        corrected = replace(inquiry.observation, depth=apart.corrected)
        if (yield from _shows_a_part(replace(inquiry, observation=corrected))):
            return apart.diagnosis
    # A hole or a narrow view can pass for a misalignment, and another object for a wrong scale.
    if fault := (yield from _partly_seen(inquiry)):
        return fault
    if apart and apart.is_probable:
        return apart.diagnosis
    # Only a part's relief tells a small factor in depth from one in the focal length.
    zoomed = yield from trials.other_focal_length()
    if scaled and scaled.log_odds > (zoomed.log_odds if zoomed else CONFIRMED_IF_SIMILAR):
        return _unit_fault(inquiry, scaled)
    return _focal_length_fault(inquiry, zoomed) if zoomed else None


def _slight_fault(inquiry: Inquiry, trials: ScaleTrials) -> Steps[Diagnosis | None]:
    """Test for the faults with which a part is still found, but not told from its flip."""
    if (apart := (yield from misalignment(inquiry.observation))) and apart.is_probable:
        return apart.diagnosis
    zoomed = yield from trials.other_focal_length()
    return _focal_length_fault(inquiry, zoomed) if zoomed else None


def _partly_seen(inquiry: Inquiry) -> Steps[Diagnosis | None]:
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
