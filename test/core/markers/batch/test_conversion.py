"""Stopping `afpose inpaint`, and running it again."""

import json
import resource
import shutil
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from afpose_core.files.images import read_image, write_image
from afpose_core.markers.batch.conversion import Conversion
from afpose_core.markers.boards.board_file import write_board
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.removal.cleaning import MarkedFrame, clean_frame
from afpose_ros.cli.main import INTERRUPTED, main
from afpose_ros.encodings import decode_image
from support.bags import contents, raw_image, write_ros1, write_ros2
from support.synthetic import BOARD, board_frame, view_of, write_board_dataset


def bag(path, views=(0, 1), write=write_ros2, **options):
    rows = [("/raw", n + 1, raw_image(n + 1, board_frame(view_of(x)))) for n, x in enumerate(views)]
    return write(path, rows, **options)


@pytest.fixture
def interrupt(monkeypatch):
    """Run a command, and stop it when every frame is done."""

    def stop(_):
        raise KeyboardInterrupt

    def run(*words):
        with monkeypatch.context() as patch:
            patch.setattr(Conversion, "write_report", stop)
            assert main([*map(str, words)]) == INTERRUPTED

    return run


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # A module that is first imported under the limit would leave its bytecode cut short.
        with mock.patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


SOURCES = {
    "dataset": lambda folder: write_board_dataset(folder / "in", count=2),
    "mcap": lambda folder: bag(folder / "in"),
    "sqlite": lambda folder: bag(folder / "in", storage="SQLITE3"),
    "ros 1": lambda folder: bag(folder / "in.bag", write=write_ros1),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_full_disk_is_named_at_each_stage_and_the_job_resumes(afpose, interrupt, tmp_path, kind):
    source = SOURCES[kind](tmp_path)
    command = "inpaint", source, "--out", (out := tmp_path / f"clean{source.suffix}")
    # Numba fills its cache at the first call, which must not be under the limit.
    clean_frame(MarkedFrame(board_frame(view_of(0))), LocalInpainter())
    for size in (2_000, 100_000):
        with files_limited_to(size):
            assert "free some space" in afpose(*command, status=2).lower()
    interrupt(*command)
    with files_limited_to(100_000):
        assert "free some space" in afpose(*command, status=2).lower()
    assert not out.exists()
    assert json.loads(afpose(*command, "--json"))["cleaned"] == 2


def test_work_on_a_bag_that_was_recorded_again_is_not_resumed(afpose, interrupt, tmp_path):
    command = "inpaint", bag(tmp_path / "in"), "--out", tmp_path / "clean"
    interrupt(*command)
    shutil.rmtree(tmp_path / "in")
    bag(tmp_path / "in", views=(2, 3))
    assert "differs in: bag" in afpose(*command, status=2)
    assert json.loads(afpose(*command, "--overwrite", "--json"))["frames"] == 2
    image = decode_image(contents(tmp_path / "clean")[0][1])
    assert (image == board_frame(view_of(2))).mean() > 0.5


def test_work_on_a_bag_that_was_only_moved_is_resumed(afpose, interrupt, tmp_path, monkeypatch):
    interrupt("inpaint", bag(tmp_path / "in"), "--out", tmp_path / "clean")
    monkeypatch.delattr("afpose_core.markers.batch.conversion.clean_frame")
    afpose("inpaint", (tmp_path / "in").rename(tmp_path / "moved"), "--out", tmp_path / "clean")


def test_work_with_another_calibration_in_the_same_file_is_not_resumed(afpose, interrupt, tmp_path):
    afpose("make-bag", SOURCES["dataset"](tmp_path), "--out", source := tmp_path / "in.mcap")
    write_board(board := tmp_path / "board.yaml", BOARD)
    text = "{width: 640, height: 480, k: [600, 0, 319.5, 0, 600, 239.5, 0, 0, 1]}"
    (camera := tmp_path / "camera.yaml").write_text(text)
    command = "inpaint", source, "--out", tmp_path / "o.mcap", "--board", board, "--camera", camera
    interrupt(*command)
    camera.write_text(text.replace("600", "650"))
    assert "differs in: labels" in afpose(*command, status=2)


def test_work_on_a_dataset_whose_unlabelled_frame_changed_is_not_resumed(
    afpose, interrupt, tmp_path
):
    source = SOURCES["dataset"](tmp_path)
    write_image(extra := source / "train/000001/rgb/000009.png", board_frame(view_of(3)))
    interrupt(*(command := ("inpaint", source, "--out", tmp_path / "clean")))
    write_image(extra, blank := np.full((480, 640, 3), 90, np.uint8))
    assert "differs in: frames" in afpose(*command, status=2)
    afpose(*command, "--overwrite")
    assert np.array_equal(read_image(tmp_path / "clean" / extra.relative_to(source)), blank)
