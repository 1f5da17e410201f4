"""Nothing with markers passes through `inpaint` unmentioned, and nothing is lost unasked."""

import json
import shutil

import numpy as np
import pytest

from afpose_core.markers.boards.board_file import write_board
from afpose_ros.bags.writing import header_message, message
from afpose_ros.encodings import decode_image
from support import boards
from support.bags import contents, raw_image, write_ros2
from support.synthetic import BOARD

IMAGE = boards.Shot().photograph(boards.grid())
GRID = "{kind: grid, dictionary: 4X4_50, columns: 4, rows: 3, marker_mm: 40, gap_mm: 10}"


def bag_with(folder, *others):
    rows = [(topic, 2, one) for topic, one in others]
    return write_ros2(folder / "bag", [("/front", 1, raw_image(1, IMAGE)), *rows])


def video():
    data = np.frombuffer(b"\0\0\0\1\x67" + bytes(200), np.uint8)
    return message("sensor_msgs/CompressedImage", header_message(2), "h264", data)


def nested():
    region = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    numbers = 1.0, 1.0, region, 0.0, 1.0, 1.0
    return message("stereo_msgs/DisparityImage", header_message(2), raw_image(2, IMAGE), *numbers)


def topics(path):
    return [row[0] for row, _ in contents(path)]


@pytest.mark.parametrize("make", [video, nested])
def test_a_topic_that_cannot_be_cleaned_stops_the_job_until_the_user_decides(
    afpose, tmp_path, make
):
    bag = bag_with(tmp_path, ("/rear", make()))
    error = afpose("inpaint", bag, "--out", tmp_path / "clean", status=2)
    assert "--copy /rear" in error
    assert "--leave-out /rear" in error
    assert list(tmp_path.iterdir()) == [bag]
    assert "Note: /rear" in afpose("inpaint", bag, "--out", tmp_path / "a", "--copy", "/rear")
    assert contents(tmp_path / "a")[1][0] == contents(bag)[1][0]
    assert "Note: /rear" in afpose("inpaint", bag, "--out", tmp_path / "b", "--leave-out", "rear")
    assert topics(tmp_path / "b") == ["/front"]


def test_a_type_with_room_for_an_image_and_none_in_it_is_copied(afpose, tmp_path):
    empty = nested()
    empty.image.data = empty.image.data[:0]
    afpose("inpaint", bag_with(tmp_path, ("/shapes", empty)), "--out", tmp_path / "clean")
    assert topics(tmp_path / "clean") == ["/front", "/shapes"]


def test_a_second_camera_is_cleaned_or_else_mentioned(afpose, tmp_path):
    bag = bag_with(tmp_path, ("/rear", raw_image(2, IMAGE)))
    summary = json.loads(afpose("inpaint", bag, "--out", tmp_path / "all", "--json"))
    assert (summary["cleaned"], summary["notes"]) == (2, [])
    said = afpose("inpaint", bag, "--out", tmp_path / "one", "--topic", "/front")
    assert "/rear (images) was copied unchecked" in said


def test_files_that_the_metadata_does_not_list_are_mentioned(afpose, tmp_path):
    bag = bag_with(tmp_path)
    shutil.copy(bag / "bag.mcap", bag / "bag_1.mcap")
    (bag / "stills").mkdir()
    (bag / "stills" / "note.txt").write_text("mine")
    out = tmp_path / "clean"
    assert "bag_1.mcap" in afpose("inpaint", bag, "--out", out, status=2)
    said = afpose("inpaint", bag, "--out", out, "--leave-out", "bag_1.mcap")
    assert "stills is not listed" in said
    assert {path.name for path in out.iterdir()} == {"metadata.yaml", "bag.mcap", "stills"}


def test_a_printed_board_needs_no_poses_and_a_wrong_one_is_mentioned(afpose, tmp_path):
    bag, board = bag_with(tmp_path), tmp_path / "board.yaml"
    for text, wrong in ((GRID, False), (GRID.replace("4X4", "6X6"), True)):
        board.write_text(text)
        said = afpose("inpaint", bag, "--out", tmp_path / "clean", "--board", board, "--overwrite")
        assert ("no frame shows the board" in said) == wrong
        assert boards.decoded(decode_image(contents(tmp_path / "clean")[0][1]), "4X4_50") == 0


def test_an_earlier_report_needs_overwrite_and_the_users_files_in_it_stay(afpose, tmp_path):
    command = "inpaint", bag_with(tmp_path), "--out", tmp_path / "clean"
    afpose(*command)
    (mine := tmp_path / "clean.report" / "notes.txt").write_text("mine")
    shutil.rmtree(tmp_path / "clean")
    assert "report.json exists" in afpose(*command, status=2)
    afpose(*command, "--overwrite")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("option", ["--board", "--mesh", "--camera"])
def test_overwrite_never_removes_an_input(afpose, board_dataset, tmp_path, option):
    afpose("make-bag", board_dataset, "--out", bag := tmp_path / "bag")
    (out := tmp_path / "clean").mkdir()
    write_board(out / "board.yaml", BOARD)
    shutil.copy(board_dataset / "models" / "obj_000001.ply", out / "part.ply")
    (out / "camera.yaml").write_text(
        "{image_width: 640, image_height: 480, "
        "camera_matrix: {data: [600, 0, 319.5, 0, 600, 239.5, 0, 0, 1]}}"
    )
    path = out / {"--board": "board.yaml", "--mesh": "part.ply", "--camera": "camera.yaml"}[option]
    words = "--out", out, "--overwrite", "--units", "mm", option, path
    assert "would replace the input" in afpose("inpaint", bag, *words, status=2)
    assert path.exists()
