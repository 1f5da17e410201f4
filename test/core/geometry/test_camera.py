import cv2
import numpy as np
import pytest

from afpose_core.errors import CameraError, UncalibratedCameraError
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.warping import reproject
from support.poses import pose_of

LENSES = [
    Lens(),
    Lens("plumb_bob", (-0.36, 0.11, 0.001, 0.0005, 0.0)),
    Lens("rational_polynomial", (0.5, -0.1, 0.002, -0.001, 0.01, 0.8, -0.05, 0.02)),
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
