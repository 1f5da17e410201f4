import numpy as np
import pytest
import trimesh

from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.lighting import Light, ShadowCaster

CAMERA = Camera(300, 300, 79.5, 79.5, (160, 160))


@pytest.mark.parametrize("seed", range(4))
def test_a_ball_shades_what_lies_behind_it_and_the_floor_beneath(seed):
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(3, 0.05)
    caster = ShadowCaster(Mesh(np.array(ball.vertices), np.array(ball.faces)))
    pose = Pose(orbit_rotation(rng.uniform(0, 6), 0.5), np.array([0, 0, 0.5]))
    up = pose.rotation[:, 2]
    light = Light(up[None], np.ones((1, 3)), 0.1, up, 1.0)
    aside = np.cross(up, rng.normal(size=3))
    offsets = np.array([0.05 * up, -0.08 * up, 0.09 * aside / np.linalg.norm(aside) - 0.05 * up])
    assert caster.reach(light, pose, pose.translation + offsets)[:, 0].tolist() == [1, 0, 1]
    floor = caster.floor_shadow(light, pose, CAMERA)
    x, y = CAMERA.project(pose.translation - 0.05 * up).astype(int)
    assert floor[y, x] == pytest.approx(0.1 / 1.1, abs=0.01)
    assert floor[y, 5] == pytest.approx(1)
