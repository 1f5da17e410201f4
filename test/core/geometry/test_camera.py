from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.errors import CameraError, UncalibratedCameraError
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.warping import reproject
from support.poses import pose_of

PRISM = [0.004, -0.002, -0.003, 0.001]
LENSES = [
    Lens(),
    Lens("plumb_bob", (-0.36, 0.11, 0.001, 0.0005, 0.0)),
    Lens("rational_polynomial", (0.5, -0.1, 0.002, -0.001, 0.01, 0.8, -0.05, 0.02)),
    Lens.from_ros("plumb_bob", [0.5, -0.1, 0.002, -0.001, 0.01, 0.8, -0.05, 0.02, *PRISM]),
    Lens.from_ros("brown_conrady", [-0.2, 0.05, 0.002, -0.001, 0, 0, 0, 0, *PRISM, 0.03, -0.05]),
    Lens("equidistant", (-0.02, 0.01, -0.003, 0.0004)),
]
POINTS = np.random.default_rng(0).uniform((-0.6, -0.45, 0.9), (0.6, 0.45, 1.3), (200, 3))


@pytest.mark.parametrize("lens", LENSES)
def test_projection_matches_opencv_and_unprojection_undoes_it(lens):
    camera = Camera(440, 437, 305, 243, (640, 480), lens)
    project = cv2.fisheye.projectPoints if lens.model == "equidistant" else cv2.projectPoints
    expected = project(
        POINTS[None], np.zeros(3), np.zeros(3), camera.as_matrix(), np.array(lens.coefficients)
    )[0]
    assert np.allclose(camera.project(POINTS), expected.reshape(-1, 2), atol=1e-6)
    assert np.allclose(
        camera.unproject(camera.project(POINTS)) * np.linalg.norm(POINTS, axis=1)[:, None],
        POINTS,
        atol=1e-5,
    )


def test_rays_behind_the_camera_or_past_the_polynomials_fold_are_not_seen():
    camera = Camera(400, 400, 320, 240, lens=Lens("plumb_bob", (-0.3, 0, 0, 0, 0)))
    assert np.isnan(camera.project(np.array([[1.8, 0, 1], [0, 0, -1]]))).all()


def test_an_equidistant_lens_without_coefficients_is_still_a_fisheye():
    camera = Camera(100, 100, 0, 0, lens=Lens.from_ros("equidistant", [0, 0, 0, 0]))
    assert np.allclose(camera.project(np.array([1.0, 0, 0])), (50 * np.pi, 0))


@pytest.mark.parametrize("matrix", [np.zeros(9), np.eye(3), np.diag([np.nan, 500, 1])])
def test_an_uncalibrated_camera_is_refused_by_name(matrix):
    with pytest.raises(UncalibratedCameraError):
        Camera.from_matrix(matrix)


def test_an_unknown_lens_or_another_resolution_is_refused():
    with pytest.raises(CameraError, match="double_sphere"):
        Lens.from_ros("double_sphere", [0.1, 0.2])
    with pytest.raises(CameraError, match="calibrated at 640 x 480"):
        Camera(500, 500, 320, 240, (640, 480)).for_size((320, 240))


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("focal", [150, 500])
def test_reprojection_moves_a_spot_to_where_the_other_camera_sees_it(lens, focal):
    source, target = (
        Camera(440, 437, 305, 243, (640, 480), lens),
        Camera(focal, focal, 100, 90, (220, 170)),
    )
    turn, point = pose_of((5, 12, 20)).rotation, np.array([0.25, -0.05, 1])
    spot = np.exp(-np.square(source.pixel_grid() - source.project(point)).sum(axis=2) / 50)
    seen = reproject(spot.astype(np.float32), source, target, turn)
    centre = (seen[..., None] * target.pixel_grid()).sum(axis=(0, 1)) / seen.sum()
    assert np.allclose(centre, target.project(point @ turn), atol=0.1)


def test_other_names_are_taken_only_for_the_same_formula():
    five = [0.1, -0.2, 0.001, 0.002, 0.05]
    assert Lens.from_ros("Brown Conrady", five) == Lens("plumb_bob", tuple(five))
    assert Lens.from_ros("kannala_brandt4", [*five[:4], 0]) == Lens("equidistant", tuple(five[:4]))
    assert not Lens.from_ros("fisheye", [0, 0, 0, 0]).is_pinhole
    assert Lens.from_ros("plumb_bob", [*five, *[0.01] * 9]).coefficients == (*five, *[0.01] * 9)
    with pytest.raises(CameraError, match="ftheta"):
        Lens.from_ros("ftheta", five)


@pytest.mark.parametrize("name", ["Inverse Brown Conrady", "modified_brown_conrady"])
def test_realsenses_lenses_project_as_its_sdk_does(name):
    k1, k2, p1, p2, k3 = coefficients = [-0.055, 0.066, 0.0004, 0.0007, -0.021]
    camera = Camera(640, 640, 639.5, 399.5, (1280, 800), Lens.from_ros(name, coefficients))
    plane = np.random.default_rng(0).uniform((-1, -0.62), (1, 0.62), (500, 2))
    square = (plane**2).sum(axis=1)
    x, y = plane.T * (1 + k1 * square + k2 * square**2 + k3 * square**3)
    across = x + 2 * p1 * x * y + p2 * (square + 2 * x * x)
    down = y + 2 * p2 * x * y + p1 * (square + 2 * y * y)
    expected = np.column_stack([across, down]) * 640 + (639.5, 399.5)
    assert np.abs(camera.project(np.column_stack([plane, np.ones(500)])) - expected).max() < 0.05


VGA = Camera(572.4, 573.6, 325.3, 242.0, (640, 480))


@pytest.mark.parametrize(
    ("made_for", "size"),
    [
        *((VGA.resized((round(640 * k), round(480 * k))), (640, 480)) for k in (0.5, 0.75, 1.5, 2)),
        *((VGA, size) for size in ((320, 240), (480, 360), (800, 600), (1280, 720), (480, 640))),
        (Camera(915, 915, 645, 355), (640, 480)),
        (Camera(610, 610, 421, 243), (640, 480)),
        (Camera(1200, 1200, 305, 255), (1224, 1024)),
    ],
)
def test_intrinsics_for_another_size_are_refused(made_for, size):
    with pytest.raises(CameraError, match=r"another size|wrong order"):
        replace(made_for, size=None).for_size(size)


@pytest.mark.parametrize(
    ("numbers", "fault"),
    [
        ((300, 300, 159.5, 119.5), "another size, about 320 x 240"),
        ((572, 325, 573, 242), "wrong order.*572,573,325,242"),
        ((325, 242, 572, 573), "wrong order"),
        ((572, 573, 242, 325), "wrong order"),
        ((572, 573, 0.5, 0.5), "in pixels"),
        ((16, 16, 320, 240), "millimetres"),
    ],
)
def test_intrinsics_that_cannot_fit_are_refused_with_the_cause(numbers, fault):
    with pytest.raises(CameraError, match=fault):
        Camera(*numbers, (640, 480)).for_size((640, 480))


@pytest.mark.parametrize(
    ("left", "top", "size"),
    [
        (200, 100, (440, 380)),
        (160, 120, (480, 360)),
        (0, 0, (400, 400)),
        (0, 240, (640, 240)),
        (100, 75, (320, 240)),
        (280, 40, (320, 240)),
        (400, 300, (200, 150)),
    ],
)
def test_an_off_centre_crop_needs_no_roi(left, top, size):
    camera = Camera(VGA.fx, VGA.fy, VGA.cx - left, VGA.cy - top)
    assert camera.for_size(size) == VGA.cropped(left, top, size)


def test_a_declared_crop_is_judged_by_the_image_that_it_was_cut_from():
    assert VGA.cropped(0, 0, (320, 240)).binned(2, 2).for_size((160, 120)).fx == VGA.fx / 2
    with pytest.raises(CameraError, match="another size"):
        Camera(300, 300, 160, 120, (640, 480)).cropped(50, 20, (300, 200)).for_size((300, 200))


def test_pixels_need_not_be_square():
    assert VGA.resized((640, 240)).for_size((640, 240)).fy == VGA.fy / 2
