import numpy as np
import pytest
from hypothesis import given

from afpose_core.evaluation import metrics
from afpose_core.geometry import Camera, Symmetries
from support.poses import pose_of, poses

# A flat diamond, 200 mm by 100 mm, facing a camera 1 m away that sees 1 px to the mm.
POINTS = np.array([[0.1, 0, 0], [-0.1, 0, 0], [0, 0.05, 0], [0, -0.05, 0]])
CAMERA, TRUTH = Camera(1000, 1000, 320, 240, (640, 480)), pose_of()
HALF_TURN, NONE = Symmetries((pose_of((0, 0, 180), (0, 0, 0)),)), Symmetries()


def test_a_translation_by_hand():
    shifted = pose_of(position=(0.003, 0.004, 1))
    assert metrics.add(shifted, TRUTH, POINTS) == pytest.approx(0.005)
    assert metrics.add_s(shifted, TRUTH, POINTS) == pytest.approx(0.005)
    assert metrics.translation_error(shifted, TRUTH) == pytest.approx(0.005)
    assert metrics.projection_error(shifted, TRUTH, POINTS, CAMERA) == pytest.approx(5)
    # Twice as far, the points at 100 and 50 px come in by half.
    assert metrics.projection_error(
        pose_of(position=(0, 0, 2)), TRUTH, POINTS, CAMERA
    ) == pytest.approx(37.5)


def test_rotations_by_hand():
    half, quarter = pose_of((0, 0, 180)), pose_of((0, 0, 90))
    assert metrics.rotation_error(quarter, TRUTH) == pytest.approx(np.pi / 2)
    assert metrics.add(half, TRUTH, POINTS) == pytest.approx(0.15)
    assert metrics.add_s(half, TRUTH, POINTS) == pytest.approx(0)
    assert metrics.add_s(quarter, TRUTH, POINTS) == pytest.approx(0.05)
    assert metrics.mssd(half, TRUTH, POINTS, NONE) == pytest.approx(0.2)
    assert metrics.mssd(half, TRUTH, POINTS, HALF_TURN) == pytest.approx(0)
    assert metrics.mspd(quarter, TRUTH, POINTS, HALF_TURN, CAMERA) == pytest.approx(100 * 2**0.5)
    spin = Symmetries(continuous=((np.array([0, 0, 1.0]), np.zeros(3)),))
    assert metrics.mssd(pose_of((0, 0, 37)), TRUTH, POINTS, spin) < 0.001


@given(poses, poses, poses)
def test_distances_are_ordered_symmetric_and_free_of_the_frame(first, second, frame):
    add = metrics.add(first, second, POINTS)
    assert (
        metrics.add_s(first, second, POINTS)
        <= add + 1e-12
        <= metrics.mssd(first, second, POINTS, NONE) + 2e-12
    )
    assert metrics.mssd(first, second, POINTS, HALF_TURN) <= metrics.mssd(
        first, second, POINTS, NONE
    )
    assert metrics.add(frame @ second, frame @ first, POINTS) == pytest.approx(add)
    assert (
        metrics.projection_error(first, second, POINTS, CAMERA)
        <= metrics.mspd(first, second, POINTS, NONE, CAMERA) + 1e-9
    )
    assert (
        metrics.rotation_error(first, second)
        <= metrics.rotation_error(first, frame) + metrics.rotation_error(frame, second) + 1e-9
    )
