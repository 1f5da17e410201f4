"""The text of `--symmetry`: reading it, and writing the one that declares a near-symmetry."""

import numpy as np
import pytest

from afpose_core.errors import SettingsError
from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.near_symmetries import near_symmetries
from afpose_core.geometry.symmetry_text import declaring_text, parse_symmetries
from afpose_core.synthetic.families import Variant
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.solids import box
from support.poses import pose_of

BRICK = box((0.1, 0.06, 0.03))


def with_feature(family, **options):
    return PartRecipe(family, 1, 0.1, Variant(has_feature=True), **options).build().mesh


def test_an_axis_may_have_any_direction_and_pass_through_any_point():
    (turn,) = parse_symmetries(["1/1/0:2", "@0/0/12.5"], BRICK).discrete
    assert turn.apply(np.array([0.01, 0, 0])) == pytest.approx([0, 0.01, 0.025])


@pytest.mark.parametrize("text", ["0/0/0", "1/1:2", "@0/0/1", "z,@0/0", "nan/0/1", "z,@inf/0/0"])
def test_a_malformed_axis_or_point_is_refused(text):
    with pytest.raises(SettingsError, match="not understood"):
        parse_symmetries(text.split(","), BRICK)


@pytest.mark.parametrize("has_arbitrary_frame", [False, True])
@pytest.mark.parametrize("family", ["block", "cup", "gear", "elbow", "shaft"])
def test_the_text_for_a_near_symmetry_declares_it(family, has_arbitrary_frame):
    mesh = with_feature(family, has_arbitrary_frame=has_arbitrary_frame)
    motions = near_symmetries(mesh, limit=2)
    assert motions
    for motion in motions:
        text = declaring_text(mesh, motion)
        assert not text.startswith("-")
        remainder = parse_symmetries(text.split(","), mesh).closest(motion, Pose.identity())
        assert np.abs(remainder.apply(mesh.hull) - mesh.hull).max() < 0.03 * mesh.diameter


def test_a_mug_is_declared_to_turn_about_its_own_axis_and_not_its_centre_of_mass():
    mesh = with_feature("cup")
    axis, point = declaring_text(mesh, near_symmetries(mesh)[0]).split(",")
    x, y, _ = map(float, point.removeprefix("@").split("/"))
    assert axis == "z"
    assert (x, y) == pytest.approx((0, 0), abs=0.2)
    assert mesh.surface_centre[0] > 0.0005


def test_a_symmetry_that_only_print_breaks_is_declared_as_the_shape_has_it():
    text = declaring_text(BRICK, pose_of((0, 0, 180), (0, 0, 0)), Symmetries())
    assert len(parse_symmetries(text.split(","), BRICK).discrete) == 3


def test_a_motion_that_slides_along_its_axis_cannot_be_declared():
    screw = Pose(np.diag([1.0, -1, -1]), np.array([0.015, 0, 0]))
    assert declaring_text(BRICK, screw) is None
