import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from afpose_core.evaluation import metrics
from afpose_core.evaluation.nearest import in_compact_blocks
from afpose_core.geometry import Camera, Pose, Symmetries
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


@given(poses, st.integers(1, 1500), st.sampled_from([0.0, 0.01, 1.0]))
def test_add_s_finds_the_same_neighbours_as_a_tree(truth, count, error):
    rng = np.random.default_rng(count)
    points, estimate = rng.normal(0, 0.05, (count, 3)), truth.retract(rng.normal(0, error, 6))
    expected = KDTree(estimate.apply(points)).query(truth.apply(points))[0].mean()
    for ordered in (points, in_compact_blocks(points)):
        assert metrics.add_s(estimate, truth, ordered) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_the_least_maximum_is_that_of_trying_every_symmetry(seed):
    rng = np.random.default_rng(seed)
    points, estimate = rng.normal(0, 0.05, (50, 3)), pose_of(rng.uniform(0, 360, 3))
    flip = pose_of((180, 0, 0), (0, 0, 0.01))
    washer = Symmetries((flip,), ((np.array([0, 0, 1.0]), np.array([0.01, 0, 0])),))
    every = [TRUTH @ Pose(*x) for x in zip(*washer.transforms(315), strict=True)]
    for error, seen, camera in (
        (metrics.mssd, np.asarray, ()),
        (metrics.mspd, CAMERA.project, [CAMERA]),
    ):
        ours = seen(estimate.apply(points))
        least = min(np.linalg.norm(ours - seen(x.apply(points)), axis=1).max() for x in every)
        assert error(estimate, TRUTH, points, washer, *camera) == pytest.approx(least)
        assert error(estimate, TRUTH, points, washer, *camera, limit=least / 2) == least / 2
