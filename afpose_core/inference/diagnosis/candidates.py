"""What is wrong with a candidate whose score is too low.

Each fault is measured on the candidate itself, so that none depends on the score's weights.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from afpose_core.comparison import pixels
from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.projection import OUTLINE
from afpose_core.inference.diagnosis.causes import CUT_OFF_CURE, NO_READINGS_CURE, Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import MIN_SPAN, Inquiry
from afpose_core.inference.hypothesis import Hypothesis

# Below the first score a candidate is a chance match, which needs no cure. Above the second, the
# minimum is what withholds it, unless it has a fault of this severity.
CHANCE_SCORE, GOOD_SCORE, SEVERE = 0.02, 0.9, 2.0


class Fault(NamedTuple):
    """`severity` is 1 where the fault begins to cost poses."""

    severity: float
    cause: Cause
    problem: str
    cure: str


def rejection(inquiry: Inquiry, candidate: Hypothesis) -> Diagnosis:
    """Return why a candidate was rejected, and what would help if it is the object."""
    if not candidate.score:
        return Diagnosis(Cause.MISMATCH, candidate.reason)
    worst = max(faults(inquiry, candidate))
    if candidate.score >= GOOD_SCORE and worst.severity < SEVERE:
        return Diagnosis(Cause.MISMATCH, f"{candidate.reason}: lower --min-score")
    cure = f": {worst.cure}" * (candidate.score > CHANCE_SCORE)
    return Diagnosis(worst.cause, f"{worst.problem}, and {candidate.reason}{cure}")


def resemblance(inquiry: Inquiry, candidate: Hypothesis) -> float:
    """Return from 0 to 1 how likely a rejected candidate is to be the object all the same."""
    if candidate.from_depth:
        return candidate.score
    return max(candidate.score, colour_score(inquiry, candidate))


def colour_score(inquiry: Inquiry, candidate: Hypothesis) -> float:
    """Return the score that the networks alone give a candidate, whatever depth made of it."""
    alone = replace(candidate, reason="", evidence=candidate.evidence[:1])
    return inquiry.pipeline.scorers[candidate.body.name].scored(alone).score


def faults(inquiry: Inquiry, candidate: Hypothesis) -> Iterator[Fault]:
    yield Fault(0.3, Cause.MISMATCH, "it matches only roughly", _CLEARER)
    span = inquiry.span(candidate.body, float(candidate.pose.translation[2]))
    yield too_small(span)
    if candidate.agreement:
        yield from _against_the_frame(candidate.agreement)
    else:
        yield _uncertainty(candidate)
    features = candidate.features
    for name, (limit, cause, problem, cure) in _FEATURES.items():
        yield Fault(features.get(name, 0) / limit, cause, problem, cure)


def too_small(span: float) -> Fault:
    return Fault(
        (MIN_SPAN / span) ** 3,
        Cause.TOO_SMALL,
        f"it spans only {span:.0f} pixels",
        "move the camera nearer, or use a higher resolution",
    )


_CLEARER = "try a nearer or a clearer view"
_UNTRAINED = "train with views like this one"
_SAME_PART = "check that the mesh is of this part"
# For a feature of the score: the value at which it matters, and what it means.
_FEATURES = {
    "truncation": (0.12, Cause.CUT_OFF, "it is partly outside the image", CUT_OFF_CURE),
    "occlusion": (0.4, Cause.HIDDEN, "it is partly hidden", "clear the view"),
    "blur": (0.9, Cause.MISMATCH, "its image is blurred", "check the focus and the exposure time"),
    "untrained_viewpoint": (
        0.15,
        Cause.UNTRAINED_VIEW,
        "it is seen from a side that the model was not trained on",
        _UNTRAINED,
    ),
    "untrained_roll": (
        0.3,
        Cause.UNTRAINED_VIEW,
        "it is rolled further in the image than the model was trained for",
        _UNTRAINED,
    ),
    "depth_seen_through": (0.2, Cause.MISMATCH, "depth sees through parts of it", _SAME_PART),
    "depth_correction": (
        1.0,
        Cause.MISMATCH,
        "depth and the image disagree on its pose",
        "check the camera's calibration",
    ),
    "print_contradicted": (0.4, Cause.MISMATCH, "the image lacks the mesh's print", _SAME_PART),
    "bold_print_missing": (0.6, Cause.MISMATCH, "the image lacks the mesh's print", _SAME_PART),
}


def _uncertainty(candidate: Hypothesis) -> Fault:
    variances = np.diagonal(candidate.belief.covariance)
    metres, radians = (float(np.sqrt(one.sum())) for one in (variances[:3], variances[3:]))
    problem = (
        f"its pose is uncertain by {1000 * metres:.0f} mm and {np.degrees(radians):.0f} degrees"
    )
    # Every other fault makes a pose uncertain too, and is the better explanation.
    severity = min(0.9, max(metres / candidate.body.diameter, radians) / 0.25)
    return Fault(severity, Cause.MISMATCH, problem, _CLEARER)


def _against_the_frame(agreement: Agreement) -> Iterator[Fault]:
    depth = agreement.depth
    counts = depth.pixels.counts
    shares = counts / max(1, counts.sum())
    share = shares[pixels.OUT_OF_VIEW]
    yield Fault(
        share / 0.08, Cause.CUT_OFF, f"{share:.0%} of it is outside the image", CUT_OFF_CURE
    )
    share = shares[pixels.NO_READING]
    yield Fault(
        share / 0.3,
        Cause.NO_READINGS,
        f"depth has no readings on {share:.0%} of it",
        NO_READINGS_CURE,
    )
    share = shares[pixels.HIDDEN]
    problem = f"{share:.0%} of it is behind something"
    yield Fault(share / 0.25, Cause.HIDDEN, problem, "clear the view")
    share = shares[pixels.SEEN_THROUGH]
    yield Fault(share / 0.04, Cause.MISMATCH, f"depth sees through {share:.0%} of it", _SAME_PART)
    share = shares[pixels.NEAR]
    yield Fault(
        share / 0.25, Cause.MISMATCH, f"depth is off {share:.0%} of its surface", _SAME_PART
    )
    if not (outline := depth.beside.edges.kinds == OUTLINE).any():
        return
    share = float(np.mean(depth.beside.continues[outline]))
    problem = f"the surface runs on past {share:.0%} of its outline"
    yield Fault(share / 0.25, Cause.MISMATCH, problem, "set the part apart from what it touches")
    if depth.frame.has_colour:
        share = 1 - float(np.mean(agreement.on_image_edges[outline]))
        problem = f"the image has no edge along {share:.0%} of its outline"
        yield Fault(share / 0.55, Cause.MISMATCH, problem, "try more light or another background")
