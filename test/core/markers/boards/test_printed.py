import cv2
import numpy as np
import pytest

from afpose_core.errors import AfposeError
from afpose_core.markers.boards.board_file import read_any_board, read_board
from afpose_core.markers.detection.codes import dictionary
from afpose_core.markers.detection.quads import polygon_mask
from afpose_core.markers.removal.cleaning import MarkedFrame
from support import boards

CHARUCO = """kind: charuco
dictionary: DICT_5X5_100
columns: 5
rows: 6
square_mm: 96
marker_mm: 72
"""
GRID = "{kind: grid, dictionary: 4x4_50, columns: 4, rows: 3, marker_mm: 96, gap_mm: 24}"
KALIBR = "{kind: AprilGrid, dictionary: tag36h11, columns: 4, rows: 3, marker_mm: 100, gap_mm: 30}"


def board_of(text, folder):
    (path := folder / "board.yaml").write_text(text)
    return read_any_board(path)


@pytest.mark.parametrize("legacy", [False, True])
def test_a_charuco_board_is_laid_out_as_opencv_lays_it_out(tmp_path, legacy):
    theirs = cv2.aruco.CharucoBoard((5, 6), 0.096, 0.072, dictionary("5X5_100"))
    theirs.setLegacyPattern(legacy)
    ours = board_of(f"{CHARUCO}legacy: {legacy}", tmp_path)
    assert np.allclose(ours.markers, np.array(theirs.getObjPoints())[..., :2], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "picture"),
    [(CHARUCO, boards.charuco(rows=6)), (GRID, boards.grid()), (KALIBR, boards.aprilgrid(4, 3))],
    ids=["charuco", "grid", "aprilgrid"],
)
def test_a_description_places_the_whole_board_from_a_part_of_it(tmp_path, text, picture):
    board, shot = board_of(text, tmp_path), boards.Shot(roll=115)
    hidden = np.zeros(picture.shape, bool)
    hidden[:, 320:] = True
    image = shot.photograph(picture, [((40, 90, 160), hidden)])
    assert 4 <= len(board.match(image)[0]) < len(board.markers)
    (sheet,) = MarkedFrame(image, board).sheets()
    placed = polygon_mask(sheet.in_image(sheet.inked), boards.SIZE)
    assert placed[shot.pixels(picture == 0)].mean() > 0.98


def test_a_board_of_another_layout_is_not_matched(tmp_path):
    board = board_of(CHARUCO.replace("columns: 5", "columns: 7"), tmp_path)
    assert board.sheet(boards.Shot().photograph(boards.charuco(rows=6))) is None


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("charuco", "circles", "kind.*charuco"),
        ("5X5_100", "5X5", "not one of 4X4_100"),
        ("marker_mm: 72", "marker_mm: 0.072", "millimetres"),
        ("square_mm: 96", "square_mm: 60", "more than marker_mm"),
        ("square_mm", "gap_mm", "has square_mm"),
        ("rows: 6", "rows: 60", "150 markers .* has 100"),
        ("rows", "row", "rows"),
    ],
)
def test_a_bad_description_is_named(tmp_path, old, new, fault):
    with pytest.raises(AfposeError, match=f"board.yaml.*{fault}"):
        board_of(CHARUCO.replace(old, new), tmp_path)


def test_a_description_cannot_stand_in_for_a_board_in_an_objects_frame(tmp_path):
    board_of(CHARUCO, tmp_path)
    with pytest.raises(AfposeError, match="afpose board"):
        read_board(tmp_path / "board.yaml")
