import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import (
    angle_between,
    nearest_rotation,
    relative_axis_angles,
    rotation_from_columns,
    rotation_towards,
)
from afpose_core.geometry.viewpoints import UP_AXES, ViewRange, orbit_rotation
from support.poses import pose_of, poses


@given(poses, poses)
def test_composition_and_inverse_match_matrices(first, second):
    assert np.allclose((first @ second).as_matrix(), first.as_matrix() @ second.as_matrix())
    assert np.allclose(first.inverse().as_matrix(), np.linalg.inv(first.as_matrix()))


@given(poses)
def test_representations_round_trip(pose):
    again = Pose.from_quaternion_xyzw(pose.as_quaternion_xyzw(), pose.translation)
    assert np.allclose(again.as_matrix(), pose.as_matrix())
    assert np.allclose(rotation_from_columns(pose.rotation.T[:2].ravel() * 3), pose.rotation)
    assert np.allclose(nearest_rotation(pose.rotation * 1.01), pose.rotation)


def test_quaternions_are_xyzw():
    assert np.allclose(pose_of((0, 0, 90)).as_quaternion_xyzw(), [0, 0, 0.5**0.5, 0.5**0.5])


@pytest.mark.parametrize("degrees", [0, 1e-7, 90, 154, 155, 179.999, 181, 359])
def test_a_quaternion_is_exact_at_any_angle_and_its_w_is_not_negative(degrees):
    rotation = Rotation.from_rotvec(np.array([2, -3, 6]) / 7 * degrees, degrees=True)
    found = Pose.from_rotation(rotation.as_matrix()).as_quaternion_xyzw()
    assert found == pytest.approx(rotation.as_quat(canonical=True), abs=1e-12)


@given(poses)
def test_rotation_towards_turns_the_axis_onto_any_ray(pose):
    ray = pose.rotation[0]
    assert np.allclose(rotation_towards(3 * ray)[:, 2], ray)


def test_the_up_axis_points_up_in_the_image_and_towards_a_high_camera():
    for name in UP_AXES:
        up = np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)
        assert np.allclose(orbit_rotation(1.0, 0, up=name) @ up, (0, -1, 0))
        assert np.allclose(orbit_rotation(1.0, np.pi / 2, up=name) @ up, (0, 0, -1))


def test_a_view_range_keeps_to_its_limits():
    views, rng = ViewRange((0.3, 0.5), (0.2, 0.9), roll=0.1), np.random.default_rng(0)
    for rotation, distance in (views.draw(rng) for _ in range(200)):
        assert 0.3 <= distance <= 0.5
        assert 0.2 <= np.arcsin(-rotation[2, 2]) <= 0.9


@given(st.lists(poses, min_size=2, max_size=5))
def test_many_axis_angles_at_once_are_those_of_each_pose(several):
    changes = np.array([pose.log_from(several[0])[3:] for pose in several])
    axis_angles = relative_axis_angles(
        np.array([pose.rotation for pose in several]), several[0].rotation
    )
    short = np.linalg.norm(changes, axis=1) < 3
    assert np.allclose(axis_angles[short], changes[short], atol=1e-7)


@pytest.mark.parametrize("degrees", [0, 1e-7, 90, 179.999, 180])
def test_the_angle_between_two_rotations_is_exact_up_to_a_half_turn(degrees):
    first = pose_of((10, 20, 30)).rotation
    turn = Rotation.from_rotvec(np.array([2, -3, 6]) / 7 * degrees, degrees=True).as_matrix()
    assert np.degrees(angle_between(first, first @ turn)) == pytest.approx(degrees, abs=1e-9)
