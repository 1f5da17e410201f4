import numpy as np
import pytest
import trimesh

from afpose_core.geometry import Mesh, Pose
from afpose_core.render.rasteriser import rasterise
from afpose_core.solving.rendering import Rendering
from afpose_core.solving.shading import compare_shading
from afpose_core.solving.solver import solve

BALL = trimesh.creation.icosphere(4)
BUMPS = 1 + 0.08 * np.sin(7 * BALL.vertices).sum(axis=1, keepdims=True)
MESH = Mesh(np.array(0.05 * BALL.vertices * BUMPS), np.array(BALL.faces))
POSE = Pose(np.eye(3), np.array([0.2, -0.1, 0.6]))
RENDERING = Rendering.from_pose(MESH, POSE, diameter=MESH.diameter, pixels=96)


def picture(pose):
    view = RENDERING.view
    raster, image = rasterise(MESH, view.pose_in_view(pose), view.camera), np.zeros((96, 96, 3))
    light = raster.interpolate(MESH.corner_normals) @ pose.rotation.T @ (0.5, -0.6, -0.6)
    image[raster.mask] = (0.5 + 0.4 * light[:, None]) * (220, 150, 90)
    return image.round().astype(np.uint8)


@pytest.mark.parametrize("axis", range(6))
def test_shading_alone_converges_on_a_small_motion_beside_an_occluder(axis):
    truth = POSE.retract(np.eye(6)[axis] * np.repeat([0.0014, 0.03], 3))
    image, shown = picture(truth), np.ones((96, 96), bool)
    image[:, :30], shown[:, :32] = 255, False
    poses = [POSE]
    for _ in range(3):
        poses.append(stepped(poses[-1], image, shown))
    errors = [np.linalg.norm(pixels(pose) - pixels(truth), axis=1).mean() for pose in poses]
    assert errors[1] < 0.8 * errors[0]
    assert errors[3] < 0.2 * errors[0]


def test_a_right_pose_stays_where_it_is():
    found = stepped(POSE, picture(POSE), np.ones((96, 96), bool))
    assert np.abs(pixels(found) - pixels(POSE)).max() < 0.03


def stepped(pose, image, shown):
    view = RENDERING.view
    rendering = Rendering(MESH, pose, view, rasterise(MESH, view.pose_in_view(pose), view.camera))
    return solve([compare_shading(rendering, image, shown)], pose).pose


def pixels(pose):
    view = RENDERING.view
    return view.camera.project(view.pose_in_view(pose).apply(MESH.vertices))


def test_a_hidden_object_gives_no_evidence():
    assert compare_shading(RENDERING, picture(POSE), np.zeros((96, 96), bool)) is None
