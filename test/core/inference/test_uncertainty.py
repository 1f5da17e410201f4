import numpy as np
import pytest
from hypothesis import given

from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.inference.pnp import solve_pnp
from afpose_core.inference.refining import Fit
from afpose_core.inference.uncertainty import (
    ELLIPSOID_95,
    calibrated,
    fit_calibration,
    mahalanobis_squared,
    pose_error,
)
from support.poses import assert_near, poses, random_pose


@given(poses)
def test_pnp_ignores_a_fifth_of_gross_outliers(pose):
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.06, 0.06, (300, 3))
    placed = pose.apply(points)
    points[::5] += rng.normal(0, 0.02, (60, 3))
    found = solve_pnp(points, placed[:, :2] / placed[:, 2:], np.full(300, 3e-4), np.ones(300))
    assert_near(found.pose, pose, mm=2, degrees=0.3)


def test_calibration_removes_a_bias_and_holds_95_percent_at_a_far_origin():
    rng, centre = np.random.default_rng(0), np.array([0.3, -0.2, 0.1])

    def noisy(truth):
        place = truth.apply(centre) * (1.02 + rng.normal(0, 0.01)) + rng.normal(0, 0.001, 3)
        rotation = rotation_from_axis_angle(rng.normal(0, 0.02, 3)) @ truth.rotation
        return Fit(Pose(rotation, place - rotation @ centre), place, 1.0, np.eye(6) * 1e-9)

    truths = [random_pose(seed) for seed in range(1200)]
    calibration = fit_calibration(
        [noisy(t) for t in truths[:600]], truths[:600], frames=600, source="test"
    )
    assert calibration.distance_scale == pytest.approx(1 / 1.02, abs=0.002)
    results = [
        (calibrated(noisy(truth), calibration, Symmetries()), truth) for truth in truths[600:]
    ]
    squares = [
        mahalanobis_squared(pose_error(pose, truth), covariance)
        for (pose, covariance), truth in results
    ]
    assert np.mean(np.array(squares) < ELLIPSOID_95) == pytest.approx(0.95, abs=0.03)


def test_a_calibration_on_few_frames_still_holds_about_95_percent():
    rng, truth = np.random.default_rng(0), Pose(np.eye(3), np.array([0, 0, 1.0]))

    def noisy():
        place = truth.translation + rng.normal(0, 0.003, 3)
        return Fit(Pose(rotation_from_axis_angle(rng.normal(0, 0.02, 3)), place), place, 1.0, unit)

    unit, inside = np.eye(6) * 1e-9, []
    for _ in range(80):
        fits = [noisy() for _ in range(25)]
        calibration = fit_calibration(fits, [truth] * 25, frames=25, source="test")
        for pose, covariance in (calibrated(noisy(), calibration, Symmetries()) for _ in range(25)):
            inside.append(mahalanobis_squared(pose_error(pose, truth), covariance) < ELLIPSOID_95)
    assert np.mean(inside) == pytest.approx(0.95, abs=0.025)
