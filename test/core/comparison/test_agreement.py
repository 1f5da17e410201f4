"""Comparing a mesh with a frame."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.differences import differences
from afpose_core.comparison.features import outline_features, surface_features
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import CONFIRMED, HIDDEN, SEEN_THROUGH
from afpose_core.comparison.volume import Solid
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.shape import compared, light_mesh
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

BODY = Body("part", PART.mesh.centre, PART.diameter, mesh=PART.mesh)
TRUTH = BODY.centred(eye() @ on_table())


@pytest.fixture(scope="module")
def scene():
    return photograph(eye(), [on_table()])


def share(agreement, state):
    return agreement.pixels.counts[state] / agreement.pixels.counts.sum()


def test_a_pixel_is_confirmed_hidden_or_seen_through(scene):
    image, depth = scene
    assert share(compared(DenseFrame(image, CAMERA, depth), BODY, TRUTH), CONFIRMED) == 1
    covered = compared(DenseFrame(image, CAMERA, np.full_like(depth, 0.3)), BODY, TRUTH)
    assert share(covered, HIDDEN) == 1
    assert not len(covered.beside.edges)
    empty = compared(DenseFrame(image, CAMERA, np.full_like(depth, 0.9)), BODY, TRUTH)
    assert share(empty, SEEN_THROUGH) > 0.95


def test_a_guessed_surface_is_no_evidence(scene):
    guessed = replace(PART.mesh, guessed=np.ones(len(PART.mesh.vertices), bool))
    agreement = compared(DenseFrame(scene[0], CAMERA, scene[1]), replace(BODY, mesh=guessed), TRUTH)
    assert agreement.pixels.counts.sum() == len(agreement.projection.edges) == 0


@pytest.mark.parametrize("noise", [0.0004, 0.001, 0.004])
def test_the_noise_is_measured_in_the_frame(scene, noise):
    image, depth = scene
    grain = np.random.default_rng(0).normal(0, noise, depth.shape) * (depth / 0.55) ** 2
    assert DenseFrame(image, CAMERA, depth + grain).noise(0.55) == pytest.approx(noise, rel=0.15)


def test_blurred_depth_is_told_from_sharp_and_does_not_deny_the_pose(scene):
    image, depth = scene
    assert compared(DenseFrame(image, CAMERA, depth), BODY, TRUTH).pixels.is_sharp
    blurred = compared(DenseFrame(image, CAMERA, cv2.GaussianBlur(depth, (0, 0), 3)), BODY, TRUTH)
    assert not blurred.pixels.is_sharp
    assert surface_features(blurred)["seen_far_through"] == 0


def test_a_mesh_that_reaches_into_the_table_is_sunken(scene):
    frame, hull = DenseFrame(scene[0], CAMERA, scene[1]), light_mesh(BODY).hull
    lower = BODY.centred(eye() @ pose_of((0, 0, 0), (0, 0, -0.012)))
    assert outline_features(compared(frame, BODY, TRUTH), hull)["sunken"] == 0
    assert outline_features(compared(frame, BODY, lower), hull)["sunken"] > 0.5


def test_differences_favour_the_truth_and_change_sign_when_swapped(scene):
    frame = DenseFrame(scene[0], CAMERA, scene[1])
    poses = TRUTH, BODY.centred(eye() @ on_table(turn=0.6))
    right, wrong = (Agreement(compared(frame, BODY, pose), pose) for pose in poses)
    assert set(differences(right, right).values()) == {0}
    forwards, backwards = differences(right, wrong), differences(wrong, right)
    assert forwards == pytest.approx({name: -value for name, value in backwards.items()})
    assert max(forwards["unexplained_share"], forwards["seen_through_share"]) < -0.1


@pytest.mark.parametrize(("offset", "expected"), [(0, 1), (0.025, 0.5), (0.05, 0)])
def test_the_shared_volume_of_two_cubes(offset, expected):
    box = trimesh.creation.box((0.05,) * 3)
    mesh = Mesh(np.array(box.vertices), np.array(box.faces))
    volume = Solid.from_mesh(mesh, mesh.diameter)
    shared = volume.share_inside(volume, Pose(np.eye(3), np.array([offset, 0, 0])))
    assert shared == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("tilt", "lift", "expected"), [(0, 0, 0), (1.5, 0.002, 0), (0, 0.025, 1), (12, 0.006, 1)]
)
def test_a_mesh_rests_only_if_it_lies_flat_on_the_table(scene, tilt, lift, expected):
    frame, hull = DenseFrame(scene[0], CAMERA, scene[1]), light_mesh(BODY).hull
    pose = BODY.centred(eye() @ pose_of((0, tilt, 0), (0, 0, lift)))
    features = outline_features(compared(frame, BODY, pose), hull)
    assert features["not_resting"] == pytest.approx(expected, abs=0.1)


def test_the_outline_of_a_mesh_inside_a_larger_thing_crosses_smooth_depth(scene):
    image, depth = scene
    hull = light_mesh(BODY).hull
    alone, inside = (
        outline_features(compared(DenseFrame(image, CAMERA, one), BODY, TRUTH), hull)
        for one in (depth, np.full_like(depth, TRUTH.translation[2]))
    )
    assert inside["smooth_across_one_side"] > 0.8 > 2 * alone["smooth_across_one_side"]


def plane_at(height):
    """Return the depth of a level plane above the table."""
    return photograph(eye() @ pose_of((0, 0, 0), (0, 0, height)), [])[1]


def features_in(scene, depth, pose=TRUTH):
    frame = DenseFrame(scene[0], CAMERA, depth)
    return outline_features(compared(frame, BODY, pose), light_mesh(BODY).hull)


def test_a_part_beside_a_ledge_is_not_sunken_into_its_plane(scene):
    depth, column = scene[1].copy(), int(CAMERA.project(TRUTH.translation)[0])
    depth[:, column:] = np.minimum(depth, plane_at(0.02))[:, column:]
    assert len(DenseFrame(scene[0], CAMERA, depth).planes.coefficients) == 2
    assert features_in(scene, depth)["sunken"] == 0


def test_a_mesh_cannot_reach_through_a_floor_that_shows_only_far_from_it(scene):
    lower = BODY.centred(eye() @ pose_of((0, 0, 0), (0, 0, -0.02)))
    column, row = CAMERA.project(lower.translation).astype(int)
    depth = plane_at(0).copy()
    depth[row - 130 : row + 130, column - 130 : column + 130] = 0
    assert features_in(scene, depth, lower)["sunken"] > 0.5
    assert features_in(scene, depth)["sunken"] == 0


def test_an_opening_that_the_mesh_closes_counts_less_than_a_missing_side(scene):
    whole = compared(DenseFrame(scene[0], CAMERA, scene[1]), BODY, TRUTH)
    inset = cv2.distanceTransform(whole.confirmed.view(np.uint8), cv2.DIST_L2, 3)
    row, column = np.unravel_index(inset.argmax(), inset.shape) + whole.projection.corner[::-1]
    opening, side = scene[1].copy(), scene[1].copy()
    opening[row - 9 : row + 9, column - 9 : column + 9] += 0.05
    side[:, column:] += 0.05
    enclosed, exposed = (
        surface_features(compared(DenseFrame(scene[0], CAMERA, depth), BODY, TRUTH))
        for depth in (opening, side)
    )
    assert enclosed["seen_through"] > enclosed["seen_far_through"] == 0
    assert exposed["seen_far_through"] > 0.2
