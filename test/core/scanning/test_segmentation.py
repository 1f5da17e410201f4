import numpy as np
import pytest

from afpose_core.scanning.fusion import Volume
from afpose_core.scanning.segmentation import find_object

VOXEL = 0.001


@pytest.mark.parametrize(("is_seen_from_behind", "length"), [(True, 0.079), (False, 0.035)])
def test_a_low_link_joins_two_things_only_if_the_camera_saw_behind_it(is_seen_from_behind, length):
    solid = np.zeros((100, 50, 70), bool)
    solid[10:30, 10:30, :60] = solid[70:90, 10:30, :20] = solid[30:70, 26:30, :5] = True
    distance = np.where(solid, -VOXEL, VOXEL * np.arange(70))
    if not is_seen_from_behind:
        distance[:, 30:, :20] = np.nan
    volume = Volume(np.zeros(3), VOXEL, 0.0001, 3 * VOXEL, distance, 10.0 * solid, 10)
    found = find_object(volume, solid, [], np.array([0.02, 0.01, 0.03]))
    assert np.ptp(found.bounds, axis=0) == pytest.approx([length, 0.019, 0.059], abs=0.005)
