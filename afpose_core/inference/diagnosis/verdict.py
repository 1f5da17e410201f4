"""The likeliest cause of a frame with no pose, from what the search left and from trials."""

import numpy as np

from afpose_core.inference.diagnosis.candidates import (
    GOOD_SCORE,
    SEVERE,
    faults,
    rejection,
    resemblance,
)
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import DUPLICATE
from afpose_core.steps import Steps

# A candidate that scores this much is likelier the object than a chance resemblance.
RESEMBLANCE = 0.3
# These faults make poses look alike.
UNSEEN = Cause.NO_READINGS, Cause.CUT_OFF, Cause.TOO_SMALL
# Depth is empty if it has readings at fewer than this many of the sampled pixels.
MIN_READINGS = 4
READING_STRIDE, MAX_NAMES = 4, 3
EMPTY_DEPTH = (
    "the depth image has no readings: check that the scene is within the depth camera's range, and "
    "that its projector is on"
)
EMPTY_REGION = (
    "no depth reading lies in the region: unless it is empty, check that it is in metres and in "
    "the frame that poses are given in"
)
CHECK_UNITS = "or check --depth-unit and the mesh's --units"


def set_up_fault(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    """Run the trials that the frame leaves open. They cost about as much as a few searches."""
    selection = inquiry.selection
    scores = (one.score for one in selection.rejected if one.reason != DUPLICATE)
    is_found = selection.unwanted or max(scores, default=0) >= GOOD_SCORE
    # A part that fits only roughly, as with a wrong focal length, looks no better than its flip.
    if is_found or ((settled := _settled(inquiry)) and settled.cause is not Cause.AMBIGUOUS):
        return None
    return (yield from inquiry.trials(inquiry))


def without_trials(inquiry: Inquiry) -> Diagnosis:
    """Return what the search itself shows. This costs next to nothing."""
    return _settled(inquiry) or _likeliest(inquiry) or _out_of_range(inquiry) or _absent(inquiry)


def _settled(inquiry: Inquiry) -> Diagnosis | None:
    # The others that are withheld scored well, and were then taken back.
    for one in inquiry.selection.withheld:
        if one.score < inquiry.selection.min_score:
            unseen = max(x for x in faults(inquiry, one) if x.cause in UNSEEN)
            if unseen.severity < SEVERE:
                return _about(one, Diagnosis(Cause.AMBIGUOUS, one.reason))
            sentence = f"{unseen.problem} ({unseen.cure}), and {one.reason}"
            return _about(one, Diagnosis(unseen.cause, sentence))
    if inquiry.pipeline.needs_depth and len(inquiry.readings) < MIN_READINGS:
        return Diagnosis(Cause.NO_READINGS, EMPTY_DEPTH)
    return None


def _likeliest(inquiry: Inquiry) -> Diagnosis | None:
    """Return the fault of the candidate that is most like the object, if any is like it."""
    selection = inquiry.selection
    if withheld := selection.withheld:
        return _about(withheld[0], Diagnosis(Cause.MISMATCH, withheld[0].reason))
    fitted = [one for one in selection.rejected if one.evidence and one.body in inquiry.wanted]
    likeness = {one: resemblance(inquiry, one) for one in fitted if not selection.excludes(one)}
    if max(likeness.values(), default=0) > RESEMBLANCE:
        best = max(likeness, key=likeness.__getitem__)
        return _about(best, rejection(inquiry, best))
    if unwanted := selection.unwanted:
        return _about(unwanted[0], Diagnosis(Cause.UNWANTED, unwanted[0].reason))
    return None


def _about(candidate: Hypothesis, why: Diagnosis) -> Diagnosis:
    return Diagnosis(why.cause, f"{candidate.body.name} was withheld: {why.sentence}")


def _absent(inquiry: Inquiry) -> Diagnosis:
    region, depth = inquiry.selection.picking.region, inquiry.observation.depth
    if region and depth and (region.distances(depth.points(READING_STRIDE)) > 0).all():
        return Diagnosis(Cause.UNWANTED, EMPTY_REGION)
    names = [body.name for body in inquiry.wanted]
    sought = " or ".join(names) if len(names) <= MAX_NAMES else "any of the model's parts"
    cure = (
        "that the mesh is of it" if inquiry.pipeline.needs_depth else "seen as it was in training"
    )
    where = "in the region" if region else "in view"
    sentence = f"nothing {where} looks like {sought}: check that it is there, uncovered, and {cure}"
    return Diagnosis(Cause.ABSENT, sentence)


def _out_of_range(inquiry: Inquiry) -> Diagnosis | None:
    """Tell whether no mesh could be found at the distances that the depth has."""
    if not inquiry.pipeline.needs_depth:
        return None
    usual, far = np.quantile(inquiry.readings, (0.5, 0.9)).tolist()
    by_size = sorted(inquiry.wanted, key=lambda body: body.diameter)
    if inquiry.is_too_far:
        body = by_size[-1]
        return Diagnosis(
            Cause.TOO_SMALL,
            f"depth puts the scene {usual:.3g} m away, where {body.name} would span only "
            f"{inquiry.span(body, usual):.0f} pixels: move the camera nearer, use a higher "
            f"resolution, {CHECK_UNITS}",
        )
    if inquiry.span(body := by_size[0], far) > 1.5 * max(inquiry.observation.camera.known_size):
        return Diagnosis(
            Cause.TOO_LARGE,
            f"depth puts the scene {usual:.3g} m away, where {body.name}, {body.diameter:.3g} m "
            f"across, cannot fit in the image: move the camera back, {CHECK_UNITS}",
        )
    return None
