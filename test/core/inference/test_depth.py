"""Depth and contours, on the demo's bracket."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

from afpose_core import Camera, PoseEstimator
from afpose_core.errors import ImageError, SettingsError
from afpose_core.geometry import Mesh
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.lens import Lens
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities.depth import DepthModality
from afpose_core.observation import Observation
from afpose_core.render.rasteriser import rasterise
from afpose_core.solving.solver import Belief
from support import DEMO_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

TRUTH = eye() @ on_table()
IMAGE, DEPTH = photograph(eye(), [on_table()])


@pytest.fixture(scope="module")
def meshed():
    return PoseEstimator.load(DEMO_MODEL)


@pytest.fixture(scope="module")
def bare():
    return PoseEstimator.load(DEMO_MODEL, meshes={"bracket": None})


def ray_deviation(detection):
    return np.sqrt(detection.covariance[2, 2])


def test_each_kind_of_evidence_is_named_and_helps(meshed, bare):
    views = [eye(azimuth, distance=0.7) for azimuth in np.arange(6)]
    frames = [photograph(view, [on_table()]) for view in views]
    errors = {}
    for name, estimator, used in (
        ("", bare, 0),
        ("c", meshed, 0),
        ("d", bare, 1),
        ("m", meshed, 1),
    ):
        found = [estimator.estimate(x, CAMERA, d if used else None)[0] for x, d in frames]
        gaps = [one.pose.translation - v.translation for one, v in zip(found, views, strict=True)]
        errors[name] = np.linalg.norm(gaps, axis=1).mean()
        expected = ["points"] + ["depth"] * used + ["contours"] * (name == "c")
        assert all(one.as_json()["evidence"] == expected for one in found)
    assert max(errors["c"], errors["d"]) < 0.6 * errors[""]
    assert errors["m"] < 0.0015


def spoilt(kind):
    depth, rng = DEPTH.copy(), np.random.default_rng(0)
    if kind == "holes":
        for value in (0, np.nan, np.inf, -np.inf):
            depth[rng.random(depth.shape) < 0.15] = value
    if kind == "hand":
        depth[:, :310] = 0.42
    if kind == "small":
        depth = cv2.resize(depth, (320, 240), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.roll(depth, 8, axis=1) if kind == "beside" else depth


@pytest.mark.parametrize("kind", ["holes", "hand", "small", "beside"])
def test_imperfect_depth_still_gives_the_pose(meshed, kind):
    (found,) = meshed.estimate(IMAGE, CAMERA, spoilt(kind))
    assert "depth" in found.evidence
    assert_near(found.pose, TRUTH, mm=3, degrees=1.5)


def test_depth_from_a_camera_beside_the_colour_one(meshed):
    camera = Camera(380, 380, 211.5, 119.5, (424, 240), Lens())
    colour_from_depth = pose_of((1, -2, 3), (0.05, 0.01, -0.01))
    _, metres = photograph(colour_from_depth.inverse() @ eye(), [on_table()], camera)
    depth = DepthImage(metres, camera, colour_from_depth)
    (found,) = meshed.estimate(IMAGE, CAMERA, depth)
    assert "depth" in found.evidence
    assert_near(found.pose, TRUTH, mm=2, degrees=1)
    middle = np.s_[140:340, 220:420]
    assert np.mean(np.abs(depth.registered(CAMERA) - DEPTH)[middle] < 0.003) > 0.9


@pytest.mark.parametrize(
    ("factor", "fault"),
    [(1000, "unit 0.001"), (0.001, "unit 1000"), (4, "unit 0.25"), (0, "no readings")],
)
def test_depth_that_cannot_be_right_changes_nothing(meshed, factor, fault):
    (without,), (found,) = (meshed.estimate(IMAGE, CAMERA, d) for d in (None, DEPTH * factor))
    assert fault in found.as_json()["depth_unused"]
    assert (found.evidence, found.score) == (without.evidence, without.score)
    assert np.array_equal(found.pose.as_matrix(), without.pose.as_matrix())


def test_depth_narrows_the_covariance_along_the_ray(meshed, bare):
    (outlined,), (found,) = (meshed.estimate(IMAGE, CAMERA, depth) for depth in (None, DEPTH))
    (without,) = bare.estimate(IMAGE, CAMERA)
    assert ray_deviation(found) < 0.5 * ray_deviation(without)
    assert ray_deviation(found) < ray_deviation(outlined) < ray_deviation(without)


def test_the_covariance_shows_a_slide_along_a_flat_face():
    box = trimesh.creation.box((0.2, 0.2, 0.01))
    mesh, truth = Mesh(np.array(box.vertices), np.array(box.faces)), pose_of(position=(0, 0, 0.6))
    body = Body("plate", mesh.centre, mesh.diameter, mesh=mesh)
    seen = Observation.from_image(IMAGE, CAMERA, depth=rasterise(mesh, truth, CAMERA).depth)
    prior = Belief.from_covariance(
        pose_of(position=(0, 0, 0.615)), np.diag([4e-4] * 3 + [0.01] * 3)
    )
    belief = DepthModality().update(seen, Hypothesis(body, prior)).belief
    narrowing = np.sqrt(np.diagonal(belief.covariance) / np.diagonal(prior.covariance))
    assert narrowing[[0, 1, 5]].min() > 0.95
    assert narrowing[[2, 3, 4]].max() < 0.3
    assert_near(belief.pose, truth, mm=0.5, degrees=0.1)


@pytest.mark.parametrize("depth", [(DEPTH * 1000).astype(np.uint16), DEPTH[..., None], DEPTH[:360]])
def test_depth_of_the_wrong_kind_is_refused(meshed, depth):
    with pytest.raises(ImageError, match="depth"):
        meshed.estimate(IMAGE, CAMERA, depth)


@pytest.mark.parametrize("change", [lambda v: v * 10, lambda v: v - PART.mesh.centre])
def test_a_mesh_in_other_units_or_another_frame_is_refused(change):
    with pytest.raises(SettingsError, match="that it was trained on"):
        PoseEstimator.load(
            DEMO_MODEL, meshes={"bracket": replace(PART.mesh, vertices=change(PART.mesh.vertices))}
        )
