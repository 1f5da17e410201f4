"""Models with no networks."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from afpose_core import Camera, PoseEstimator, Tracker
from afpose_core.datasets.parts import load_part
from afpose_core.errors import NoDepthError
from afpose_core.evaluation.evaluate import evaluate_dataset
from afpose_core.files.depth_images import read_depth
from afpose_core.files.images import read_image
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.mesh import Texture
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

PLACES = [on_table(-0.11, -0.03, 0.5), on_table(0.11, -0.05, 2.7), on_table(0, 0.11, -1)]


def imported(folder, *parts):
    return PoseEstimator(import_meshes(parts, folder / "model"))


def cube(folder, colours):
    box = trimesh.creation.box((0.07,) * 3)
    vertices = box.triangles.reshape(-1, 3) + np.array([0, 0, 0.035])
    side = np.abs(box.face_normals).argmax(axis=1) * 2 + (box.face_normals.sum(axis=1) > 0)
    paint = np.array(colours, np.uint8)[side.repeat(3)]
    write_mesh(folder / "cube.ply", Mesh(vertices, np.arange(36).reshape(-1, 3), paint), units="m")
    return load_part(folder / "cube.ply", units="m", symmetry=["auto"])


@pytest.fixture(scope="module")
def bracket(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("bracket"), PART)


def test_each_instance_is_found_once_from_depth_beside_the_colour_camera(bracket):
    image, _ = photograph(eye(), PLACES)
    small, beside = Camera(380, 380, 211.5, 119.5, (424, 240)), pose_of((0, 1, 0), (0.03, 0, 0))
    depth = DepthImage(photograph(beside.inverse() @ eye(), PLACES, small)[1], small, beside)
    found = bracket.estimate(image, CAMERA, depth)
    assert len(found) == 3
    for truth in (eye() @ place for place in PLACES):
        one = min(found, key=lambda x: np.linalg.norm(x.pose.translation - truth.translation))
        assert_near(one.pose, truth, mm=3, degrees=2)
        assert one.evidence == ("depth", "contours")
        assert (np.linalg.eigvalsh(one.covariance) > 0).all()


@pytest.mark.parametrize("scale", [1, 0, np.nan, np.inf, 1000, 0.001])
def test_an_empty_table_and_senseless_depth_give_no_pose(bracket, scale):
    image, depth = photograph(eye(), [] if scale == 1 else PLACES)
    assert bracket.estimate(image, CAMERA, depth * np.float32(scale)) == []


def test_it_says_that_it_needs_depth(bracket):
    image, _ = photograph(eye(), PLACES)
    for estimate in (bracket.estimate, lambda *frame: Tracker(bracket).update(*frame, 0)):
        with pytest.raises(NoDepthError, match="needs depth"):
            estimate(image, CAMERA)


def test_a_newcomer_is_searched_for_over_several_frames_while_the_first_is_tracked(bracket):
    tracker, counts = Tracker(bracket), []
    frames = [photograph(eye(), PLACES[:count]) for count in (1, 2)]
    for number in range(70):
        image, depth = frames[number > 0]
        found = {one.instance: one for one in tracker.update(image, CAMERA, number / 30, depth)}
        assert_near(found[0].pose, eye() @ PLACES[0], mm=3, degrees=2)
        counts.append(len(found))
    assert counts[:20] == [1] * 20
    assert_near(found[1].pose, eye() @ PLACES[1], mm=3, degrees=2)
    image, depth = photograph(eye(), [])
    assert tracker.update(image, CAMERA, 70 / 30, depth) == []


def test_colours_tell_a_cubes_poses_apart_and_a_plain_one_is_symmetric(tmp_path_factory):
    sides = [
        (200, 40, 40),
        (40, 180, 40),
        (40, 60, 200),
        (220, 200, 40),
        (200, 60, 200),
        (40, 200, 200),
    ]
    for colours in (sides, [(200, 200, 190)] * 6):
        part = cube(folder := tmp_path_factory.mktemp("cube"), colours)
        estimator = imported(folder, part)
        assert len(part.symmetries.discrete) == (0 if colours is sides else 23)
        for turn in np.arange(4) * np.pi / 2:
            image, depth = photograph(eye(), [on_table(turn=turn)], mesh=part.mesh)
            (found,) = estimator.estimate(image, CAMERA, depth)
            truth = part.symmetries.closest(eye() @ on_table(turn=turn), found.pose)
            assert_near(found.pose, truth, mm=3, degrees=2)


def test_a_cube_whose_only_mark_is_hidden_gets_no_pose(tmp_path):
    part = cube(tmp_path, [(200, 200, 190)] * 4 + [(200, 30, 30), (200, 200, 190)])
    image, depth = photograph(eye(), [on_table()], mesh=part.mesh)
    estimator = imported(tmp_path, part)
    assert estimator.estimate(image, CAMERA, depth) == []
    estimator.min_score = 0.01
    assert len(estimator.estimate(image, CAMERA, depth)) == 1


def test_a_texture_on_few_triangles_survives_the_import(tmp_path):
    part = cube(tmp_path, [(200, 200, 190)] * 6)
    picture = np.full((8, 8, 3), 255, np.uint8)
    picture[2:6, 2:6] = 0
    texture = Texture(picture, part.mesh.vertices[:, :2] / 0.07 + 0.5)
    mesh = replace(part.mesh, texture=texture, colours=texture.sample(texture.coordinates))
    saved = import_meshes([replace(part, mesh=mesh)], tmp_path / "model").mesh("cube")
    assert len(saved.faces) == 12
    assert saved.texture.sample(np.array([[0.5, 0.5], [0.1, 0.1]])).tolist() == [[0] * 3, [255] * 3]


def test_the_cat_is_found_among_clutter(cat_frames, tmp_path):
    estimator = imported(tmp_path, cat_frames.objects[6])
    few = replace(cat_frames, frames=cat_frames.frames[::25])
    summary = evaluate_dataset(estimator.detect, few, depth=True).summary()
    assert summary["add"] >= 0.95
    assert summary["wrong"] == 0


def test_two_real_objects_are_found_and_tracked_through_a_video(data, tmp_path):
    desk, camera = data / "desk", Camera(607.178, 607.234, 321.391, 241.918)
    parts = [load_part(desk / f"{x}.stl", units="m", symmetry=["auto"]) for x in ("dragon", "cube")]
    tracker, firsts = (
        Tracker(imported(tmp_path, *parts)),
        json.loads((desk / "first_poses.json").read_text()),
    )
    held = []
    for number, path in enumerate(sorted((desk / "rgb").iterdir())):
        depth = read_depth(desk / "depth" / f"{path.stem}.png")
        found = tracker.observe(
            Observation.from_image(read_image(path), camera, stamp=number / 30, depth=depth)
        )
        held.append(sorted(one.label.split()[0] for one in found) == ["cube_0", "dragon_0"])
        for part in parts if number == 0 else ():
            (one,) = (x for x in found if x.object == part.name)
            truth = part.symmetries.closest(Pose.from_matrix(np.array(firsts[part.name])), one.pose)
            assert_near(one.pose, truth, mm=15, degrees=10)
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize(("is_behind", "count"), [(False, 2), (True, 1)])
def test_a_cameras_pause_brings_a_whole_search_and_dropped_frames_do_not(bracket, is_behind, count):
    tracker = Tracker(bracket)
    for stamp, places in ((0, PLACES[:1]), (1.5, PLACES[:2])):
        image, depth = photograph(eye(), places)
        seen = Observation.from_image(image, CAMERA, stamp=stamp, depth=depth)
        found = tracker.observe(seen, is_behind=is_behind)
    assert len(found) == count
