from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import combinations

import cv2
import numpy as np
import pytest

from afpose_core.geometry import Camera, Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.matching import FramePyramid, Templates, TemplateSearch
from afpose_core.render.rasteriser import rasterise
from afpose_core.steps import finished
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.layouts import in_bin, on_table
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.scene import Item, Material
from afpose_core.synthetic.sets import Rig
from afpose_core.synthetic.solids import revolved

CAMERA = Camera(600, 600, 319.5, 239.5, (640, 480))
SENSOR = DepthSensor(noise=0.002, grain=1.0)
ORANGE = Material(np.array([230.0, 120, 30]))


@cache
def part(family, size=0.1):
    made = PartRecipe(family, seed=3, size=size).build()
    body = Body(family, made.mesh.centre, made.mesh.diameter, made.symmetries, mesh=made.mesh)
    return body, Templates.from_body(body)


def captured(scene, elevation, *, sensor=SENSOR, camera=CAMERA):
    view = Pose(orbit_rotation(0.3, np.radians(elevation)), np.array([0, 0, 0.55]))
    return Rig(camera, ColourCamera(), sensor).capture(scene, view, np.random.default_rng(0))


def on_a_table(mesh, radius=0.05, **options):
    scene = on_table([Item(mesh, Pose.identity(), ORANGE, 1)], radius, np.random.default_rng(1))
    return captured(scene, 55, **options)


def pyramid(sensed, camera=CAMERA, **options):
    return finished(FramePyramid.from_pinhole(sensed.image, camera, sensed.depth, **options))


def errors(body, found, truth):
    """Return each pose's mean distance from the truth in diameters, up to symmetry."""
    points, (rotations, translations) = body.mesh.sample_points(40), body.symmetries.transforms(90)
    true = truth.apply(points @ rotations.swapaxes(1, 2) + translations[:, None])
    placed = (points - body.centre) @ found.rotations.swapaxes(1, 2) + found.centres[:, None]
    return np.linalg.norm(placed[:, None] - true, axis=3).mean(axis=2).min(axis=1) / body.diameter


def best(frame, templates, **options):
    return finished(TemplateSearch(frame, templates).best_poses(**options))


@pytest.fixture(scope="module")
def heap():
    body, templates = part("bolt", 0.07)
    items, size = [Item(body.mesh, Pose.identity(), ORANGE, 1)] * 22, np.array([0.22, 0.16, 0.06])
    sensed = captured(in_bin(items, size, ORANGE, np.random.default_rng(2)), 88)
    return body, templates, sensed, pyramid(sensed)


@pytest.mark.parametrize(
    ("family", "size", "sensor"),
    [
        ("blob", 0.1, SENSOR),
        ("sheet", 0.12, DepthSensor(noise=0.006, grain=2.0)),
        ("bolt", 0.04, DepthSensor(noise=0.002, mixing=2.5)),
        ("blob", 0.1, replace(SENSOR, misregistration=5.0)),
    ],
    ids=["plain", "thinner than the noise", "small in blurred depth", "depth beside colour"],
)
def test_the_first_pose_of_a_part_on_a_table_is_right(family, size, sensor):
    body, templates = part(family, size)
    sensed = on_a_table(body.mesh, sensor=sensor)
    assert errors(body, best(pyramid(sensed), templates), sensed.instances[0].pose)[0] < 0.08


def test_depth_is_enough():
    body, templates = part("blob")
    sensed = on_a_table(body.mesh)
    found = best(pyramid(replace(sensed, image=np.zeros_like(sensed.image))), templates)
    assert errors(body, found, sensed.instances[0].pose)[0] < 0.03


def test_a_part_that_is_there_outscores_one_that_is_not():
    frame = pyramid(on_a_table(part("blob")[0].mesh))
    present, absent = (best(frame, part(family)[1]).scores for family in ("blob", "elbow"))
    assert present[0] > 0.5
    assert absent.max() < 0.1


def test_a_mesh_that_closes_an_opening_finds_the_open_part():
    outside = [(0, 0), (0.03, 0), (0.04, 0.09)]
    closed = revolved([*outside, (0, 0.09)])
    opened = revolved([*outside, (0.037, 0.09), (0.027, 0.004), (0, 0.004)])
    scene = on_table([], 0.1, np.random.default_rng(1))
    sensed = captured(replace(scene, items=(Item(opened, Pose.identity(), ORANGE, 1),)), 45)
    axis = Symmetries(continuous=((np.array([0.0, 0, 1]), np.zeros(3)),))
    body = Body("cup", closed.centre, closed.diameter, axis, mesh=closed)
    found = best(pyramid(sensed), Templates.from_body(body), count=3)
    assert errors(body, found, sensed.instances[0].pose).min() < 0.05


def test_a_small_part_in_a_large_frame_is_sought_at_full_resolution():
    (body, templates), camera = part("blob", 0.011), CAMERA.resized((1600, 1200))
    middle = camera.cropped(700, 500, (200, 200))
    sensed = on_a_table(body.mesh, sensor=DepthSensor(noise=0.0003), camera=middle, radius=0.01)
    image, depth = (
        cv2.copyMakeBorder(x, 500, 500, 700, 700, cv2.BORDER_CONSTANT)
        for x in (sensed.image, sensed.depth)
    )
    sensed = replace(sensed, image=image, depth=depth)
    found = best(pyramid(sensed, camera, smallest=body.diameter), templates)
    assert errors(body, found, sensed.instances[0].pose)[0] < 0.08


def test_each_free_part_of_a_heap_comes_early_and_once(heap):
    body, templates, sensed, frame = heap
    found = best(frame, templates, count=len(sensed.instances))
    free = [one.pose for one in sensed.instances if one.visible_fraction > 0.9]
    assert len(free) >= 5
    assert max(errors(body, found, pose).min() for pose in free) < 0.04
    for one, other in combinations(map(Pose, found.rotations, found.centres), 2):
        if np.linalg.norm(one.translation - other.translation) < 0.05 * body.diameter:
            closest = body.symmetries.closest(body.uncentred(one), other)
            assert np.linalg.norm(closest.log_from(other)[3:]) > np.radians(10)


def test_asking_again_leaves_out_what_is_explained_and_keeps_ids(heap):
    body, templates, sensed, frame = heap
    search = TemplateSearch(frame, templates)
    before = finished(search.best_poses())
    free = [one.pose for one in sensed.instances if one.visible_fraction > 0.9]
    explained = np.any([rasterise(body.mesh, pose, CAMERA).mask for pose in free[1:]], axis=0)
    after = finished(search.best_poses(explained=explained[::2, ::2]))
    assert errors(body, after, free[0]).min() < 0.04
    assert min(errors(body, after, pose).min() for pose in free[1:]) > 0.1
    _, old, new = np.intersect1d(before.ids, after.ids, return_indices=True)
    assert len(old)
    assert np.array_equal(before.centres[old], after.centres[new])


def test_threads_do_not_change_the_result(heap):
    _, templates, _, frame = heap
    with ThreadPoolExecutor(3) as pool:
        shared = finished(TemplateSearch(frame, templates, pool=pool).best_poses())
    np.testing.assert_equal(vars(shared), vars(best(frame, templates)))


def test_rough_poses_are_aligned_and_keep_their_order():
    body, templates = part("blob")
    sensed = on_a_table(body.mesh)
    truth, search = sensed.instances[0].pose, TemplateSearch(pyramid(sensed), templates)
    rough = body.centred(truth).retract(np.array([0.005, -0.004, 0.004, 0.1, -0.1, 0.15]))
    found = finished(search.aligned([Pose(np.eye(3), np.array([0, 0, -1.0])), rough]))
    assert errors(body, found, truth)[1] < 0.02
    assert found.scores[0] < 0.02 < 0.5 < found.scores[1]
    assert not len(finished(search.aligned([])))


@pytest.mark.parametrize(
    ("size", "distance"),
    [((640, 480), 0.0), ((640, 480), 900.0), ((640, 480), 1e-4), ((3, 2), 0.5)],
)
def test_a_frame_that_can_show_nothing_gives_no_pose(size, distance):
    image, depth = np.zeros((*size[::-1], 3), np.uint8), np.full(size[::-1], distance)
    frame = finished(FramePyramid.from_pinhole(image, Camera(600, 600, 1, 1, size), depth))
    assert not len(best(frame, part("blob")[1]))


def test_a_frame_that_is_all_explained_gives_no_pose(heap):
    _, templates, _, frame = heap
    assert not len(best(frame, templates, explained=np.ones((1, 1), bool)))
