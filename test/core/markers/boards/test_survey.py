from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.datasets.loading import load_every_split
from afpose_core.errors import AfposeError, BoardError
from afpose_core.files.images import write_image
from afpose_core.markers.boards.board_file import read_any_board, read_board, write_board
from afpose_core.markers.boards.survey import find_board, posed_frames
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.removal.masks import regions
from afpose_core.render.rasteriser import rasterise
from support.poses import pose_of
from support.synthetic import BOARD, CAMERA, PART, view_of, write_board_dataset

# A board file of format version 1, which every later release must read.
VERSION_1 = """format_version: 1
centre_mm: [6, -14.6, -53.9]
quaternion_xyzw: [0, 0, 1, 0]
size_mm: [200, 100]
markers_mm:
- [[10, -40], [90, -40], [90, 40], [10, 40]]
"""


def centres(board):
    return board.object_from_board.apply(np.pad(board.markers.mean(axis=1), ((0, 0), (0, 1))))


@pytest.mark.parametrize(
    "moved", [pose_of(position=(0, 0, 0)), pose_of((100, 20, -60), (0.1, -0.05, 0.08))]
)
def test_a_board_is_found_at_any_tilt_and_offset(board_dataset, moved):
    posed = posed_frames(load_every_split(board_dataset).frames, 1)
    found = find_board([(frame, pose @ moved) for frame, pose in posed])
    gaps = np.linalg.norm(moved.apply(centres(found))[:, None] - centres(BOARD), axis=2)
    assert gaps.shape == (16, 16)
    assert gaps.min(axis=0).max() < 0.001
    assert found.marker_side == pytest.approx(0.05, abs=0.001)
    assert np.allclose(found.size, BOARD.size, atol=0.004)


def test_markers_that_are_not_rigid_to_the_object_are_no_board(board_dataset):
    posed = posed_frames(load_every_split(board_dataset).frames, 1)
    with pytest.raises(BoardError):
        find_board(
            [
                (f, pose @ pose_of((0, 0, 17 * i), (0.03 * i, 0, 0)))
                for i, (f, pose) in enumerate(posed)
            ]
        )


def test_linemods_board_agrees_with_an_independent_measurement(data):
    board = find_board(posed_frames(load_dataset(data / "linemod", split="train").frames, 6))
    ring = [(x, y) for x in range(6) for y in range(6) if {x, y} & {0, 5}]
    expected = (
        np.array([(6.0 + (x - 2.5) * 98, -14.6 + (y - 2.5) * 98, -53.9) for x, y in ring]) / 1000
    )
    assert len(board.markers) == 20
    assert np.linalg.norm(centres(board)[:, None] - expected, axis=2).min(axis=0).max() < 0.003
    assert board.marker_side == pytest.approx(0.08, abs=0.003)
    assert np.allclose(board.size, 0.6, atol=0.005)


def test_the_four_regions_are_exclusive_and_complete():
    mask = rasterise(PART.mesh, view_of(0), CAMERA).mask
    parts = regions(Sheet.from_board(BOARD, view_of(0), CAMERA), mask)
    assert (np.sum(list(parts.values()), axis=0) == 1).all()
    assert np.array_equal(parts["object"], mask)
    assert all(part.sum() > 5000 for part in parts.values())


def test_board_files_round_trip_and_version_one_reads(tmp_path):
    write_board(path := tmp_path / "board.yaml", replace(BOARD))
    assert np.allclose(centres(read_board(path)), centres(BOARD), atol=2e-5)
    for text in (VERSION_1, VERSION_1.replace("version: 1", "version: '1'")):
        path.write_text(text)
        assert np.allclose(centres(read_board(path)), [(-0.044, -0.0146, -0.0539)])


def test_every_field_of_a_version_one_file_is_read(tmp_path):
    (path := tmp_path / "board.yaml").write_text(VERSION_1)
    board = read_any_board(path)
    assert np.allclose(board.object_from_board.translation, (0.006, -0.0146, -0.0539))
    assert np.allclose(board.object_from_board.rotation, np.diag([-1, -1, 1]))
    assert np.allclose(board.size, (0.2, 0.1))
    assert np.allclose(board.markers * 1000, [[[10, -40], [90, -40], [90, 40], [10, 40]]])


def test_a_marker_that_is_whole_in_no_frame_is_on_the_board(tmp_path):
    frames = load_every_split(write_board_dataset(tmp_path / "set", count=8)).frames
    for frame, pose in (posed := posed_frames(frames, 1)):
        corner = Sheet.from_board(BOARD, pose, CAMERA).in_image(BOARD.markers[2, 0])
        image = cv2.circle(frame.read_image(), corner.astype(int).tolist(), 20, (30, 50, 170), -1)
        write_image(frame.image_path, image)
    assert len(find_board(posed).markers) == 16


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("version: 1", "version: 2", "format_version 2"),
        ("format_version: 1", "", "no entry 'format_version'"),
        ("size_mm", "size", "size_mm"),
        ("[200, 100]", "[0.2, 0.1]", "outside"),
        ("[90, -40], [90, 40]", "[90, 40], [90, -40]", "around a square"),
    ],
)
def test_a_bad_board_file_is_named(tmp_path, old, new, fault):
    (path := tmp_path / "board.yaml").write_text(VERSION_1.replace(old, new))
    with pytest.raises(AfposeError, match=f"board.yaml.*{fault}"):
        read_board(path)
