import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.evaluation.audit.run import audit_model, write_audit
from afpose_core.evaluation.audit.scene_following import MOTIONS, scene_following
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_about_z, rotation_towards
from afpose_core.markers.boards.survey import find_board, posed_frames
from afpose_core.render.rasteriser import rasterise
from support.pages import Page
from support.synthetic import BOARD, CAMERA, PART, board_frame, view_of

TRUTH = view_of(3)


def sees_only_the_board(image):
    corners, ids, _ = cv2.aruco.ArucoDetector(
        cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    ).detectMarkers(image)
    points = np.pad(BOARD.markers[ids.ravel()].reshape(-1, 2), ((0, 0), (0, 1)))
    _, turn, shift = cv2.solvePnP(
        points, np.reshape(corners, (-1, 2)), CAMERA.as_matrix(), np.zeros(4)
    )
    return Pose(cv2.Rodrigues(turn)[0], shift.ravel()) @ BOARD.object_from_board.inverse()


def sees_only_the_object(image):
    """Place, turn and scale the true pose by the moments of the part's orange pixels."""

    def moments(picture):
        red, _, blue = np.moveaxis(picture.astype(int), -1, 0)
        m = cv2.moments((red - blue > 110).astype(np.uint8))
        ray = CAMERA.unproject(np.array([m["m10"], m["m01"]]) / m["m00"])
        return rotation_towards(ray) @ rotation_about_z(
            np.arctan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2
        ), m["m00"]

    (before, area), (now, new_area) = moments(board_frame(TRUTH)), moments(image)
    moved = Pose.from_rotation(now @ before.T) @ TRUTH
    return Pose(moved.rotation, moved.translation * np.sqrt(area / new_area))


@pytest.mark.parametrize(
    ("estimate", "expected"), [(sees_only_the_board, 1), (sees_only_the_object, 0)]
)
def test_the_causal_measure_tells_the_two_extremes(estimate, expected):
    mask = rasterise(PART.mesh, TRUTH, CAMERA).mask
    following = scene_following(estimate, board_frame(TRUTH), CAMERA, mask, truth=TRUTH, known=PART)
    # A zoom only approximates a move in depth for a tilted board that lies behind the object.
    assert following == pytest.approx(dict.fromkeys(MOTIONS, expected), abs=0.1)


@pytest.fixture(scope="module")
def board(cat_frames):
    return find_board(posed_frames(cat_frames.frames[::20], 6))


def test_the_default_model_ignores_the_scene(cat_estimator, cat_frames, board):
    findings = audit_model(cat_estimator, cat_frames, board=board, frames=12).findings
    assert findings["verdict"] == "reads the object"
    assert findings["follows_scene"] <= 0.05
    assert findings["region_scores"]["refiner"]["object"] > 0.5


def test_the_paper_model_is_flagged_on_a_page_where_names_stay_text(
    paper_estimator, cat_frames, board, tmp_path
):
    audit, name = (
        audit_model(paper_estimator, cat_frames, board=board, frames=12),
        '<script>"x"&</script>',
    )
    write_audit(
        tmp_path / "out",
        replace(audit, findings=audit.findings | dict.fromkeys(("model", "object"), name)),
    )
    assert json.loads((tmp_path / "out" / "audit.json").read_text())["verdict"] == "reads the scene"
    page = Page(tmp_path / "out" / "audit.html")
    assert "This model reads the scene" in page.text
    assert name in page.text
    assert (page.is_self_contained(), len(page.pictures)) == (True, 6)
