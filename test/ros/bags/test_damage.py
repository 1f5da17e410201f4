"""Bags whose files are damaged, or hold types that nobody defines."""

import json
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from afpose_core.errors import BagError
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.writing import TYPES, depth_message, header_message, info_message, pose_message
from support import DEMO_MODEL
from support.bags import raw_image, write_ros1, write_ros2
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

IMAGE, DEPTH = photograph(eye(), [on_table()])
ODD_TYPE, ODD_DATA = "vendor/msg/Status", b"\0\1\0\0odd"


def entries(image=IMAGE, depth=DEPTH):
    for time in range(10**9, 10**9 + 3 * 10**8, 10**8):
        yield "/cam/camera_info", time, info_message(header_message(time), CAMERA)
        yield "/truth/bracket", time, pose_message(header_message(time), eye())
        yield "/cam/depth", time, depth_message(header_message(time), depth)
        yield "/cam/image_raw", time, raw_image(time, image)


def mcap_with_unknown_type(folder):
    with (path := folder / "odd.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros2")
        odd = writer.register_channel(
            "/odd", "cdr", writer.register_schema(ODD_TYPE, "unknown", b"")
        )
        writer.add_message(odd, 1, ODD_DATA, 1)
        for topic, time, one in entries():
            kind = one.__msgtype__
            if topic not in channels:
                schema = writer.register_schema(kind, "unknown", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time, bytes(TYPES.serialize_cdr(one, kind)), time)
        writer.finish()
    return path


def sqlite_with_unknown_type(folder):
    bag = write_ros2(folder / "odd", entries(), storage="SQLITE3")
    with closing(sqlite3.connect(bag / "odd.db3")) as database, database:
        database.execute("INSERT INTO topics VALUES (9, '/odd', ?, 'cdr', '', '')", (ODD_TYPE,))
        database.execute(
            "INSERT INTO message_definitions VALUES (9, ?, 'unknown', '', '')", (ODD_TYPE,)
        )
        database.execute("INSERT INTO messages VALUES (99, 9, 1, ?)", (ODD_DATA,))
    return bag


@pytest.mark.parametrize("write", [mcap_with_unknown_type, sqlite_with_unknown_type])
def test_every_command_reads_a_bag_with_an_undefined_type(afpose, tmp_path, monkeypatch, write):
    bag, mesh = write(tmp_path), ("--mesh", DEMO_MODEL / "mesh_0.ply", "--units", "m")
    assert afpose("predict", DEMO_MODEL, bag).count("bracket") == 3
    assert json.loads(afpose("evaluate", DEMO_MODEL, bag, "--json"))["add"] == 1
    afpose("make-dataset", bag, *mesh, "--out", tmp_path / "set")
    afpose("label", DEMO_MODEL, bag, "--out", tmp_path / "labels")
    monkeypatch.setattr("afpose_core.saliency.perturbation.WINDOWS_ACROSS", 2)
    afpose("explain", DEMO_MODEL, bag, "--method", "occlusion", "--out", tmp_path / "maps")
    afpose("inpaint", bag, "--out", clean := tmp_path / f"clean{bag.suffix}")
    with open_bag(clean) as copy:
        assert list(copy.raw_messages(["/odd"])) == [("/odd", 1, ODD_DATA)]
    if clean.is_file():
        with clean.open("rb") as file:
            schemas = make_reader(file).get_summary().schemas.values()
        assert {schema.encoding for schema in schemas} == {"unknown"}


def test_zeros_in_an_mcaps_index_are_named_as_damage(afpose, tmp_path):
    path = write_ros2(tmp_path / "bag", entries()) / "bag.mcap"
    data = path.read_bytes()
    path.write_bytes(data[:-900] + bytes(600) + data[-300:])
    assert "truncated or damaged" in afpose("predict", DEMO_MODEL, path, status=2)
    assert "truncated or damaged" in afpose("inpaint", path, "--out", tmp_path / "x.mcap", status=2)


def test_a_message_of_no_topic_is_named_as_damage(afpose, tmp_path):
    path = write_ros2(tmp_path / "bag", entries(), storage="SQLITE3") / "bag.db3"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE messages SET topic_id = 255 WHERE id = 4")
    assert "belong to no topic" in afpose("predict", DEMO_MODEL, path, status=2)


@pytest.mark.parametrize("form", ["MCAP", "SQLITE3", "ROS 1"])
def test_damage_anywhere_gives_every_message_or_a_named_error(tmp_path, form):
    small, chance = list(entries(np.zeros((8, 8, 3), np.uint8), np.ones((8, 8)))), random.Random(0)
    if form == "ROS 1":
        path = write_ros1(tmp_path / "one.bag", small)
    else:
        path = next(write_ros2(tmp_path / "bag", small, storage=form).glob("bag.*"))
    data, refused = path.read_bytes(), 0
    for _ in range(100):
        size = chance.choice([1, 8, 600])
        start = chance.randrange(len(data) - size)
        noise = chance.choice([bytes(size), b"\xff" * size, chance.randbytes(size)])
        path.write_bytes(data[:start] + noise + data[start + size :])
        try:
            with open_bag(path) as bag:
                assert len(list(bag.messages(bag.types))) == len(small)
        except BagError:
            refused += 1
    assert 0 < refused < 100
