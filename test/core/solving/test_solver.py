import numpy as np
import pytest
from hypothesis import given

from afpose_core.geometry import Pose
from afpose_core.solving.covariances import covariance_at_offset
from afpose_core.solving.points import SurfacePoints
from afpose_core.solving.solver import Belief, fuse, solve
from support.poses import assert_near, pose_of, poses


@given(poses, poses)
def test_a_change_leads_from_one_pose_to_the_other(first, second):
    assert_near(first.retract(second.log_from(first)), second, mm=1e-6, degrees=1e-5)


@given(poses)
def test_surface_points_ignore_a_fifth_of_gross_outliers(pose):
    rng, view = np.random.default_rng(0), pose_of((5, -8, 30), (0, 0, 0))
    points = rng.uniform(-0.06, 0.06, (300, 3))
    placed = (view.inverse() @ pose).apply(points)
    points[::5] += rng.normal(0, 0.02, (60, 3))
    rays = placed[:, :2] / placed[:, 2:]
    evidence = SurfacePoints(points, rays, np.full(300, 3e-4), np.ones(300), view.rotation)
    assert_near(solve([evidence], evidence.first_guess()).pose, pose, mm=2, degrees=0.3)


def test_two_priors_meet_where_their_information_says():
    sure, vague = (
        Belief.from_covariance(pose_of((0, 0, degrees), (x, 0, 1)), np.eye(6) * variance)
        for degrees, x, variance in ((0, 0, 1e-4), (8, 0.04, 3e-4))
    )
    both = solve([sure, vague], vague.pose)
    assert_near(both.pose, pose_of((0, 0, 2), (0.01, 0, 1)), mm=1e-3, degrees=1e-3)
    assert both.covariance == pytest.approx(np.eye(6) * 0.75e-4)


def test_an_error_that_all_points_share_limits_what_they_tell():
    prior = Belief.from_covariance(pose_of(), np.eye(6) * 1e-4)
    exact = Belief.from_covariance(pose_of(position=(0.01, 0, 1)), np.eye(6) * 1e-14)
    result, own = fuse(prior, exact, np.eye(6) * 1e-4, start=prior.pose)
    assert (own.translation[0], result.pose.translation[0]) == pytest.approx((0.01, 0.005))
    assert result.covariance == pytest.approx(np.eye(6) * 0.5e-4, abs=1e-9)


@given(poses)
def test_a_moved_covariance_is_that_of_the_moved_point(pose):
    rng, point = np.random.default_rng(0), Pose(np.eye(3), np.array([0.3, -0.2, 0.1]))
    changes = rng.normal(size=(40, 6)) @ rng.normal(size=(6, 6)) * 1e-5
    there = np.array([(pose.retract(one) @ point).log_from(pose @ point) for one in changes])
    expected = covariance_at_offset(changes.T @ changes, pose.rotation @ point.translation)
    assert np.allclose(there.T @ there, expected, atol=1e-3 * expected.max())
