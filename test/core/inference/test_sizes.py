"""Telling a part from one of another size, from the margins of its instances."""

from dataclasses import replace

import numpy as np
import pytest

from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import CONFIRMED
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import compared
from afpose_core.inference.sizes import other_sizes, wrong_sizes
from afpose_core.steps import finished
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

BODY = Body("part", PART.mesh.centre, PART.diameter, mesh=PART.mesh)
START = Hypothesis.from_depth_pose(BODY, BODY.centred(eye() @ on_table()))


@pytest.mark.parametrize(
    ("margins", "withheld"),
    [([-1.2] * 10, 10), ([-1.2], 0), ([3.0] * 10, 0), ([-6.0, *[5.0] * 9], 1)],
    ids=["faint in all", "faint in one", "none", "clear in one"],
)
def test_faint_signs_of_a_thicker_part_add_up_over_a_heap(margins, withheld):
    features = {"leak_on_one_side": 0.3, "seen_far_through": 0.0}
    against = {replace(START, features=features): margin for margin in margins}
    thicker = [size.body for size in other_sizes(BODY) if size.kind == "thicker"]

    def margin(instance, proposal, hastily):
        return against[instance] if proposal.body in thicker else 8.0

    reasons = finished(wrong_sizes(list(against), margin, 0.9))
    assert len(reasons) == withheld
    assert all(reason.startswith("a thicker part") for reason in reasons.values())


def test_a_thicker_copy_starts_with_its_front_on_the_readings():
    image, depth = photograph(eye(), [on_table()])
    frame = DenseFrame(image, CAMERA, depth)
    fitted = replace(START, agreement=Agreement(compared(frame, BODY, START.pose), START.pose))
    (size,) = (one for one in other_sizes(BODY) if one.kind == "thicker")
    moved, in_place = (
        np.abs(np.median(pixels.residuals[pixels.states >= CONFIRMED]))
        for pose in (size.in_place_of(fitted).pose, START.pose)
        for pixels in [compared(frame, size.body, pose).pixels]
    )
    assert moved < in_place
