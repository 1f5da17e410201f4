import numpy as np
import pytest
from hypothesis import given

from afpose_core.errors import SettingsError
from afpose_core.geometry.region import Region
from support.poses import poses

POINTS = np.array([[0.5, 1, 1], [1, 2, 3], [4, 6, 1], [0.5, 1, -2]])


@given(poses)
def test_distances_are_the_same_in_any_frame_and_for_any_two_opposite_corners(pose):
    region = Region.from_corners([1, 0, 3, 0, 2, 0]).seen_from(pose)
    assert region.distances(pose.apply(POINTS)) == pytest.approx([0, 0, 5, 2], abs=1e-9)


@pytest.mark.parametrize(
    ("numbers", "fault"),
    [
        ([0, 0, 1, 1], "six finite numbers"),
        ([0, 0, 0, 1, 1, np.nan], "six finite numbers"),
        ([0, 2, 0, 1, 2, 1], "the same y"),
    ],
)
def test_what_is_not_a_box_is_refused(numbers, fault):
    with pytest.raises(SettingsError, match=fault):
        Region.from_corners(numbers)
