from dataclasses import replace

import numpy as np
import pytest
import trimesh

from afpose_core.errors import ScanError
from afpose_core.geometry import Mesh, Pose
from afpose_core.scanning.run import scan_object
from afpose_core.synthetic.solids import placed, transformed
from scan_scenes import VGA, Orbit, alignment, box, distances, disturbed, seen_points, shapes, solid

SHAPES = shapes()
SMALL = VGA.resized((320, 240))


def orbit(name, **options):
    return Orbit(SHAPES[name], **{"count": 30, "distance": 0.38, "camera": SMALL} | options)


def film(scene):
    return [scene.frame(number) for number in range(scene.count)]


def scanned(frames, *, is_placed=True, at=None):
    def reader():
        return ((number, lambda seen=seen: seen) for number, seen in enumerate(frames))

    return scan_object(reader, len(frames), is_placed=is_placed, at=at)


def in_true_frame(scan, scene):
    place = alignment(scan, [scene.pose(number) for number in range(scene.count)])
    return transformed(scan.mesh, place)


@pytest.mark.parametrize("name", ["sheet", "mug"])
def test_a_thin_and_a_hollow_shape_are_scanned_on_a_plain_table_with_no_tf(name):
    scene = orbit(name, count=48)
    scan = scanned(film(scene), is_placed=False)
    mesh, truth = in_true_frame(scan, scene), scene.mesh
    assert np.mean(distances(seen_points(mesh), truth) < 0.02 * truth.diameter) > 0.97
    assert np.abs(mesh.bounds - truth.bounds).max() < 0.003
    upper = truth.sample_points(3000)
    assert np.percentile(distances(upper[upper[:, 2] > 0.06], mesh), 98) < 0.003
    closed = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert closed.is_watertight
    assert closed.volume > 0


def test_neighbours_are_left_out_and_a_pixel_chooses_among_them():
    block = solid((40, 40, 220), box((75, -30, 0), (115, 30, 50)))
    scene = orbit("bracket", others=(block,), printed=True, distance=0.45)
    frames = film(scene)
    assert scanned(frames).size == pytest.approx([0.106, 0.07, 0.094], abs=0.003)
    at = SMALL.project(scene.pose(0).apply(np.array([0.095, 0, 0.05])))
    scan = scanned(frames, at=tuple(at))
    assert scan.size == pytest.approx([0.06, 0.04, 0.05], abs=0.003)
    assert scan.mesh.bounds[0] == pytest.approx(scan.size * (-0.5, -0.5, 0), abs=1e-4)
    assert np.median(scan.mesh.colours, axis=0)[2] > 3 * np.median(scan.mesh.colours, axis=0)[0]


def test_the_side_that_was_never_faced_is_guessed_and_named():
    scene = orbit("carton", degrees=70, count=15)
    scan = scanned(film(scene))
    mesh = in_true_frame(scan, scene)
    normals = mesh.face_normals / np.linalg.norm(mesh.face_normals, axis=1, keepdims=True)
    assert mesh.guessed_faces[normals[:, 1] > 0.9].mean() > 0.98
    assert mesh.guessed_faces[normals[:, 2] < -0.9].mean() > 0.9
    assert mesh.guessed_faces[normals[:, 1] < -0.9].mean() < 0.05
    assert scan.seen_share == pytest.approx(0.5, abs=0.07)
    assert "back" in scan.missing_views[0]


def test_poses_are_refined_and_frames_that_do_not_fit_are_counted():
    scene, rng = orbit("bracket"), np.random.default_rng(0)
    frames = [disturbed(seen, rng, metres=0.003, degrees=0.5) for seen in film(scene)]
    for number in (7, 19):
        glitch = Pose(np.eye(3), np.array([0.1, 0.05, 0.08]))
        pose = glitch @ frames[number].fixed_from_camera
        frames[number] = replace(frames[number], fixed_from_camera=pose)
    frames[3], frames[4] = None, replace(frames[4], depth=None)
    frames[5] = replace(frames[5], fixed_from_camera=None)
    scan = scanned(frames)
    assert set(range(30)) - set(scan.poses) == {3, 4, 5, 7, 19}
    assert scan.left_out == {"unreadable": 1, "without_depth": 1, "not_placed": 1, "misfit": 2}
    errors = distances(seen_points(in_true_frame(scan, scene)), scene.mesh)
    assert np.percentile(errors, 90) < 0.0015


@pytest.mark.parametrize(
    ("name", "when", "offset", "is_placed"),
    [("bracket", 15, 0.13, True), ("carton", 15, 0.04, True), ("bracket", 25, 0.06, False)],
)
def test_an_object_that_was_moved_is_refused(name, when, offset, is_placed):
    neighbour = solid((40, 40, 220), box((-150, -30, 0), (-110, 30, 50)))
    scene = orbit(name, printed=True, others=(neighbour,), degrees=240)
    nothing = Mesh(scene.mesh.vertices, scene.mesh.faces[:0], scene.mesh.colours)
    after = replace(
        scene, mesh=nothing, others=(neighbour, placed(scene.mesh, (offset, offset, 0)))
    )
    frames = [(scene if number < when else after).frame(number) for number in range(scene.count)]
    with pytest.raises(ScanError, match="was moved"):
        scanned(frames, is_placed=is_placed)


def test_a_bare_table_is_refused():
    mesh = SHAPES["carton"]
    frames = film(replace(orbit("carton", count=12), mesh=replace(mesh, faces=mesh.faces[:0])))
    with pytest.raises(ScanError, match="no object stands on a table where the camera looks"):
        scanned(frames)


@pytest.mark.parametrize(
    ("at", "message"),
    [((160, 225), "no object stands .* at --at"), ((400, 9), "outside the image")],
)
def test_a_pixel_that_is_not_on_an_object_is_refused(at, message):
    with pytest.raises(ScanError, match=message):
        scanned(film(orbit("bracket", count=10)), at=at)


def test_an_object_that_runs_out_of_every_image_is_refused():
    with pytest.raises(ScanError, match="too large for the view"):
        scanned(film(orbit("carton", count=12, degrees=40, camera=SMALL.cropped(0, 0, (170, 240)))))


def test_an_object_of_a_few_pixels_is_refused():
    crumb = solid((200, 60, 40), box((-9, -9, 0), (9, 9, 18)))
    with pytest.raises(ScanError, match=r"only \d+ pixels across"):
        scanned(film(replace(orbit("carton", count=12), mesh=crumb)))


def test_a_camera_that_stands_still_is_refused():
    with pytest.raises(ScanError, match="moved too little"):
        scanned(film(orbit("bracket", count=10, degrees=1)), is_placed=False)
