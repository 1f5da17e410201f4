import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.files.images import read_image
from afpose_core.files.meshes import read_mesh
from scan_scenes import VGA, Orbit, shapes, write_recording
from support import boards

SCENE = Orbit(shapes()["bracket"], count=20, distance=0.38, camera=VGA.resized((320, 240)))
SIZE_MM = [106, 70, 94]


def recorded(path, scene, **options):
    return write_recording(path, map(scene.frame, range(scene.count)), scene.count, **options)


def test_a_bag_with_tf_becomes_a_mesh_and_a_picture(tmp_path, afpose):
    bag, out = recorded(tmp_path / "bag", SCENE, tf=True), tmp_path / "part.ply"
    report = json.loads(afpose("scan", bag, "--fixed-frame", "table", "--out", out, "--json"))
    mesh = read_mesh(out, units="m")
    assert report["size_mm"] == pytest.approx(SIZE_MM, abs=3)
    assert 1000 * np.ptp(mesh.bounds, axis=0) == pytest.approx(report["size_mm"], abs=0.1)
    assert (report["frames"], report["fused"], report["missing_views"]) == (20, 20, [])
    assert mesh.is_patterned
    assert mesh.guessed[mesh.vertices[:, 2] < 1e-4].mean() > 0.8
    assert read_image(tmp_path / "part.scan.png").std() > 20
    assert "exists" in afpose("scan", bag, "--out", out, status=2)


def test_a_printed_board_gives_the_motion_and_is_no_part_of_the_mesh(tmp_path, afpose):
    sheet = cv2.resize(boards.grid(columns=5, rows=5), None, fx=1 / 3, fy=1 / 3)
    scene = replace(SCENE, sheet=sheet, camera=VGA, count=12, distance=0.5)
    (board := tmp_path / "board.yaml").write_text(
        "kind: grid\ndictionary: 4X4_50\ncolumns: 5\nrows: 5\nmarker_mm: 64\ngap_mm: 16\n"
    )
    bag, out = recorded(tmp_path / "bag", scene), tmp_path / "part.ply"
    assert "of the surface" in afpose("scan", bag, "--board", board, "--out", out)
    assert 1000 * np.ptp(read_mesh(out, units="m").bounds, axis=0) == pytest.approx(SIZE_MM, abs=3)


def test_depth_in_tenths_of_a_millimetre_needs_only_its_unit(tmp_path, afpose):
    def in_tenths(seen):
        return replace(seen, depth=replace(seen.depth, metres=10 * seen.depth.metres))

    frames = (in_tenths(SCENE.frame(number)) for number in range(0, 20, 2))
    bag = write_recording(tmp_path / "bag", frames, 10, tf=True)
    options = "--fixed-frame", "table", "--depth-unit", "0.0001", "--json"
    report = json.loads(afpose("scan", bag, *options, "--out", tmp_path / "part.ply"))
    assert report["size_mm"] == pytest.approx(SIZE_MM, abs=3)


def test_a_scan_that_cannot_work_says_why_and_writes_nothing(tmp_path, afpose):
    frames, out = [SCENE.frame(0)] * 6, tmp_path / "part.ply"
    still = write_recording(tmp_path / "still", frames, 6)
    flat = write_recording(tmp_path / "flat", [replace(one, depth=None) for one in frames], 6)
    assert "has no depth images" in afpose("scan", flat, "--out", out, status=2)
    assert "moved too little" in afpose("scan", still, "--out", out, status=2)
    assert "odom" in afpose("scan", still, "--out", out, "--fixed-frame", "odom", status=2)
    assert "must end in .ply" in afpose("scan", still, "--out", tmp_path / "part.stl", status=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flat", "still"]
