import json
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import yaml

from afpose_core.markers.boards.board_file import write_board
from afpose_core.markers.detection.squares import find_squares
from afpose_core.render.rasteriser import rasterise
from afpose_ros.bags.writing import header_message, message
from afpose_ros.encodings import decode_image
from support.bags import contents, raw_image, write_ros1, write_ros2
from support.encodings import compressed
from support.synthetic import BOARD, CAMERA, PART, board_frame, view_of


def entries(start=0):
    for number in range(start, start + 2):
        image, time = board_frame(view_of(number)), 10**9 * (number + 1)
        jpeg = compressed(image)
        depth = raw_image(time, image[:8, :8], "mono16")
        depth.encoding = "16UC1"
        yield "/raw", time, raw_image(time, image, "bgr8", padding=4)
        yield (
            "/jpeg",
            time + 1,
            message(
                "sensor_msgs/CompressedImage",
                header_message(time),
                jpeg.format,
                np.frombuffer(jpeg.data, "u1"),
            ),
        )
        yield "/depth", time + 2, depth
        yield "/note", time + 3, message("std_msgs/String", f"note {number}")


def split_bag(folder):
    first, second = (
        write_ros2(folder / name, entries(start)) for name, start in (("split", 0), ("more", 2))
    )
    document = yaml.safe_load((first / "metadata.yaml").read_text())
    information = document["rosbag2_bagfile_information"]
    information["relative_file_paths"].append(
        shutil.copy(next(second.glob("*.mcap")), first).rpartition("/")[2]
    )
    information["message_count"] *= 2
    information["duration"]["nanoseconds"] += 2 * 10**9
    for topic in information["topics_with_message_count"]:
        topic["message_count"] *= 2
    (first / "metadata.yaml").write_text(yaml.safe_dump(document))
    return first


def bare(folder, storage, suffix):
    return next(write_ros2(folder / "bag", entries(), storage=storage).glob(f"*{suffix}"))


KINDS = {
    "mcap": lambda folder: write_ros2(folder / "bag", entries(), version=9),
    "sqlite": lambda folder: write_ros2(folder / "bag", entries(), storage="SQLITE3"),
    "bare mcap": lambda folder: bare(folder, "MCAP", ".mcap"),
    "bare db3": lambda folder: bare(folder, "SQLITE3", ".db3"),
    "zstd files": lambda folder: write_ros2(
        folder / "bag", entries(), storage="SQLITE3", compression="FILE"
    ),
    "zstd messages": lambda folder: write_ros2(folder / "bag", entries(), compression="MESSAGE"),
    "zstd chunks": lambda folder: write_ros2(folder / "bag", entries(), compression="STORAGE"),
    "split": split_bag,
    "ros 1": lambda folder: write_ros1(folder / "in.bag", entries()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_bag_loses_its_markers_and_nothing_else(afpose, tmp_path, kind):
    source = KINDS[kind](tmp_path)
    afpose("inpaint", source, "--out", out := tmp_path / f"clean{source.suffix}")
    for (old, before), (new, after) in zip(contents(source), contents(out), strict=True):
        assert old[:4] == new[:4]
        if old[0] in ("/depth", "/note"):
            assert old == new
            continue
        assert asdict(replace(before, data=0)) == asdict(replace(after, data=0))
        assert len(find_squares(decode_image(before))) > 12
        assert len(find_squares(decode_image(after))) == 0
    if source.is_dir():
        assert (out / "metadata.yaml").read_bytes() == (source / "metadata.yaml").read_bytes()
        assert {path.name for path in out.iterdir()} == {path.name for path in source.iterdir()}


@pytest.mark.parametrize("name", ["raw.bag", "compressed.bag"])
def test_real_bags_without_markers_pass_through_unchanged(afpose, data, tmp_path, name):
    summary = json.loads(
        afpose("inpaint", data / "bags" / name, "--out", tmp_path / name, "--json")
    )
    assert summary["without_markers"] == summary["frames"] > 0
    assert [row for row, _ in contents(tmp_path / name)] == [
        row for row, _ in contents(data / "bags" / name)
    ]


def test_a_linemod_bag_loses_its_markers_without_labels(afpose, small_cat, cat_frames, tmp_path):
    afpose("make-bag", small_cat, "--out", tmp_path / "bag")
    summary = json.loads(afpose("inpaint", tmp_path / "bag", "--out", tmp_path / "clean", "--json"))
    assert summary["cleaned"] == 10
    assert summary["means"]["detail_correlation"] < 0.3
    images = [
        decode_image(one)
        for row, one in contents(tmp_path / "clean")
        if row[0] == "/camera/image_raw"
    ]
    for image, frame in zip(images, cat_frames.frames[::50], strict=True):
        cat = cat_frames.object_pixels(frame)
        assert (image[cat] == frame.read_image()[cat]).mean() > 0.99


def test_true_poses_place_the_board_and_protect_the_object(afpose, board_dataset, tmp_path):
    afpose("make-bag", board_dataset, "--out", bag := tmp_path / "in.mcap")
    write_board(tmp_path / "board.yaml", BOARD)
    labels = (
        "--board",
        tmp_path / "board.yaml",
        "--mesh",
        board_dataset / "models" / "obj_000001.ply",
        "--units",
        "mm",
    )
    afpose("inpaint", bag, "--out", tmp_path / "out.mcap", *labels)
    image = next(
        decode_image(one)
        for row, one in contents(tmp_path / "out.mcap")
        if row[0] == "/camera/image_raw"
    )
    mask = rasterise(PART.mesh, view_of(0), CAMERA).mask
    assert np.array_equal(image[mask], board_frame(view_of(0))[mask])
    assert len(find_squares(image)) == 0


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_frame_that_cannot_be_cleaned_is_left_out_and_the_counts_follow(
    afpose, tmp_path, storage
):
    rows = list(entries())
    rows[4][2].data = rows[4][2].data[:99]
    source = write_ros2(tmp_path / "bag", rows, storage=storage)
    assert "left out /raw at 2000000000 ns" in afpose(
        "inpaint", source, "--out", tmp_path / "clean"
    )
    information = yaml.safe_load((tmp_path / "clean" / "metadata.yaml").read_text())[
        "rosbag2_bagfile_information"
    ]
    assert information["message_count"] == len(contents(tmp_path / "clean")) == 7


@pytest.mark.parametrize("kind", ["mcap", "sqlite", "bare mcap", "bare db3", "zstd files", "ros 1"])
def test_a_truncated_bag_is_refused_with_the_way_to_repair_it(afpose, tmp_path, kind):
    source = KINDS[kind](tmp_path)
    file = (
        max(source.iterdir(), key=lambda path: path.stat().st_size) if source.is_dir() else source
    )
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    error = afpose("inpaint", source, "--out", out := tmp_path / f"clean{source.suffix}", status=2)
    assert "truncated" in error
    assert "reindex" in error
    assert not out.exists()


def test_a_missing_topic_lists_the_others(afpose, tmp_path):
    error = afpose(
        "inpaint",
        KINDS["mcap"](tmp_path),
        "--out",
        tmp_path / "clean",
        "--topic",
        "/left",
        status=2,
    )
    assert "has no topic /left" in error
    assert "/raw (sensor_msgs/msg/Image)" in error
