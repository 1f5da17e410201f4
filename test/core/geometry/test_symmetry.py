import numpy as np
import pytest
import trimesh
from hypothesis import given

from afpose_core.errors import SettingsError
from afpose_core.geometry import Mesh, Pose, Symmetries
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.render.demo_part import demo_part
from support.poses import assert_near, pose_of, poses


def cornered(shape, pose=None):
    vertices = shape.vertices if pose is None else pose.apply(shape.vertices)
    return Mesh(vertices - vertices.min(axis=0), np.array(shape.faces))


BRICK = cornered(trimesh.creation.box((0.1, 0.06, 0.03)))


@pytest.mark.parametrize(
    ("mesh", "alike", "continuous"),
    [
        (BRICK, 4, 0),
        (cornered(trimesh.creation.box((0.1, 0.06, 0.03)), pose_of((20, 35, 10))), 4, 0),
        (cornered(trimesh.creation.box((0.05, 0.05, 0.05))), 24, 0),
        (cornered(trimesh.creation.cylinder(0.03, 0.05, sections=6)), 12, 0),
        (cornered(trimesh.creation.cylinder(0.03, 0.1, sections=64)), 2, 1),
        (cornered(trimesh.creation.cone(0.03, 0.1, sections=64)), 1, 1),
        (demo_part(), 1, 0),
    ],
)
def test_symmetries_are_found_from_the_shape(mesh, alike, continuous):
    found = find_symmetries(mesh)
    assert (len(found.discrete) + 1, len(found.continuous)) == (alike, continuous)


def test_named_symmetries_turn_about_the_middle_and_not_the_origin():
    rotations, translations = parse_symmetries(["x:2", "z:2"], BRICK).transforms()
    assert len(rotations) == 4
    for pair in zip(rotations, translations, strict=True):
        moved = Pose(*pair).apply(BRICK.vertices)
        assert np.allclose([moved.min(axis=0), moved.max(axis=0)], BRICK.bounds)


@pytest.mark.parametrize("words", [["w"], ["z:1"], ["z:7", "x:5"]])
def test_impossible_symmetries_are_refused(words):
    with pytest.raises(SettingsError):
        parse_symmetries(words, BRICK)


@given(poses)
def test_closest_undoes_any_symmetry(pose):
    symmetries = parse_symmetries(["z", "x:2"], BRICK)
    rotations, translations = symmetries.transforms(7)
    twin = pose @ Pose(rotations[10], translations[10])
    assert_near(symmetries.closest(twin, pose), pose, mm=0.3, degrees=0.2)


def test_an_object_that_looks_the_same_upside_down_is_not_turned_over():
    up, flip = np.array([0, -1.0, 0]), pose_of((0, 0, 180), (0, 0, 0))
    rotation = pose_of((0, 0, 170)).rotation
    assert np.degrees(Symmetries().roll(rotation, up)) == pytest.approx(170)
    assert np.degrees(Symmetries((flip,)).roll(rotation, up)) == pytest.approx(-10)
