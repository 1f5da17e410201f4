import numpy as np
import pytest

from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis.units import unit_fault
from support.synthetic import CAMERA

DEPTH = DepthImage(np.zeros((480, 640)), CAMERA, unit=0.001)


@pytest.mark.parametrize(
    ("factor", "diameter", "distance", "cures"),
    [
        (10, 0.15, 8.0, ["--depth-unit 0.0001"]),
        (10, 0.015, 0.8, ["--units cm in place of mm"]),
        (0.001, 0.15, 0.0008, ["--depth-unit 1"]),
        (0.001, 150, 0.8, ["--units mm in place of m"]),
        (10, 0.04, 2.6, ["--depth-unit 0.0001", "--units cm in place of mm"]),
    ],
)
def test_the_likelier_culprit_is_named_and_in_doubt_both(factor, diameter, distance, cures):
    sentence = unit_fault(factor, Body("part", np.zeros(3), diameter), DEPTH, distance).sentence
    assert all(one in sentence for one in cures)
    assert sentence.count("--") == len(cures)
