import numpy as np
import trimesh
from hypothesis import given

from afpose_core.geometry import Camera, Mesh
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.simplify import simplified
from support.poses import pose_of, poses
from support.synthetic import PART

CAMERA = Camera(100, 100, 39.5, 29.5, (80, 60))


def test_a_cube_shows_its_near_face():
    cube = trimesh.creation.box((0.2, 0.2, 0.2))
    raster = rasterise(
        Mesh(np.array(cube.vertices), np.array(cube.faces)), pose_of(position=(0, 0, 1.1)), CAMERA
    )
    assert raster.mask.sum() == raster.mask[20:40, 30:50].sum() == 400
    assert np.allclose(raster.depth[raster.mask], 1)


@given(poses)
def test_every_surface_point_projects_onto_its_own_pixel(pose):
    raster = rasterise(PART.mesh, pose, CAMERA)
    points = pose.apply(raster.interpolate(PART.mesh.vertices, PART.mesh.faces))
    assert np.allclose(CAMERA.project(points), CAMERA.pixel_grid()[raster.mask], atol=1e-3)
    assert np.allclose(points[:, 2], raster.depth[raster.mask])


def test_a_heavy_triangle_soup_is_simplified_in_place():
    ball = trimesh.creation.icosphere(6, 0.02)
    soup = ball.triangles.reshape(-1, 3) + np.array([1, 2, 3])
    light = simplified(Mesh(soup, np.arange(len(soup)).reshape(-1, 3)), triangles=2000)
    assert len(light.faces) <= 2000
    assert np.allclose(np.linalg.norm(light.vertices - (1, 2, 3), axis=1), 0.02, rtol=0.015)
