import json
import subprocess
import sys

import numpy as np
import onnx
import PIL.Image
import pytest
from onnx.reference import ReferenceEvaluator

from afpose_core.files.images import write_image
from afpose_core.geometry import Pose
from afpose_core.markers.boards.board_file import read_board
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_ros.cli.main import COMMANDS, main
from support import CAT_MODEL, DEMO_MODEL, LINEMOD_CAMERA, MESH_MODEL, PAPER_MODEL
from support.poses import assert_near
from support.synthetic import board_frame, view_of

CAMERA = "--camera", "600,600,319.5,239.5"


@pytest.fixture
def images(tmp_path):
    """Two files of one name, of which the second shows nothing."""
    paths = [tmp_path / folder / "frame.png" for folder in "ab"]
    for path, image in zip(
        paths, (board_frame(view_of(0)), np.zeros((480, 640, 3), np.uint8)), strict=True
    ):
        path.parent.mkdir()
        write_image(path, image)
    return paths


def test_help_needs_neither_tensorflow_nor_ros():
    program = f"""
import contextlib, sys
from afpose_ros.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"tensorflow", "rclpy", "google.genai"}} & set(sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, check=True
    )
    assert printed.stdout.count("usage: afpose") == len(COMMANDS)


def test_predict_prints_a_line_for_each_image_and_keeps_both_pictures(afpose, images, tmp_path):
    printed = afpose("predict", DEMO_MODEL, *images, *CAMERA, "--json", "--out", tmp_path / "out")
    first, second = map(json.loads, printed.splitlines())
    (found,) = first["detections"]
    assert (first["image"], found["object"], second["detections"]) == ("frame.png", "bracket", [])
    assert_near(
        Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"]),
        view_of(0),
        mm=25,
        degrees=6,
    )
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "frame.png",
        "frame_2.png",
    ]


def test_predict_takes_depth_a_mesh_and_a_stream(afpose, small_cat, cat_frames, tmp_path):
    frame = cat_frames.frames[0]
    words = "predict", MESH_MODEL, frame.image_path, frame.image_path, "--camera", LINEMOD_CAMERA
    mesh = "--mesh", small_cat / "models" / "obj_06.ply", "--units", "mm"
    for options, evidence in (
        (("--depth", frame.depth_path.parent), "depth"),
        ((*mesh, "--track"), "contours"),
        ((*mesh, "--no-contours"), "points"),
    ):
        for line in afpose(*words, *options, "--json").splitlines():
            (found,) = json.loads(line)["detections"]
            assert (found["instance"], found["evidence"][-1]) == (0, evidence)
    assert "holds no depth" in afpose(*words, "--depth", tmp_path, status=2)
    assert "is for a bag" in afpose(*words, "--image-topic", "image", status=2)


def test_a_model_without_a_refiner_says_so_once_and_changes_only_with_depth(capsys, data):
    folder = data / "linemod"
    words = ["predict", PAPER_MODEL, *sorted(folder.glob("data/06/rgb/*"))[:2], "--json"]
    words += ["--camera", LINEMOD_CAMERA]
    mesh, printed = ["--mesh", folder / "models" / "obj_06.ply", "--units", "mm"], []
    for options in ([], mesh, [*mesh, "--depth", folder / "data" / "06" / "depth"]):
        assert main(list(map(str, [*words, *options]))) == 0
        out, err = capsys.readouterr()
        assert err.count("cannot show whether the object is there") == 1
        printed.append(out)
    assert printed[0] == printed[1]
    assert printed[2].count('"evidence": ["detector", "depth"]') == 2


def test_mistakes_are_one_line(afpose, images, tmp_path):
    assert "no model.json" in afpose("predict", tmp_path, *images, *CAMERA, status=2)
    assert "gone.png" in afpose(
        "predict", DEMO_MODEL, images[0], tmp_path / "gone.png", *CAMERA, status=2
    )
    assert "input" in afpose(
        "predict", DEMO_MODEL, *images, *CAMERA, "--out", images[0].parent, "--overwrite", status=2
    )
    assert "not an HDF5" in afpose(
        "import-weights", images[0], "--out", tmp_path / "model", status=2
    )


def test_explain_draws_a_figure_and_says_when_there_is_none(afpose, images, tmp_path):
    printed = afpose(
        "explain",
        DEMO_MODEL,
        *images,
        *CAMERA,
        "--out",
        tmp_path / "out",
        "--method",
        "occlusion",
        "--deletion",
    )
    assert "b/frame.png: nothing detected, so there is no map" in printed
    assert "By chance" in printed
    (figure,) = (tmp_path / "out").iterdir()
    assert PIL.Image.open(figure).size == (4 * 404 - 4, 300 + 24 + 36)


def test_import_weights_says_which_camera_it_assumes(afpose, data, tmp_path):
    weights = data / "efficientpose_reference" / "phi0_two_classes.h5"
    assert "LineMod's camera" in afpose(
        "import-weights", weights, "--out", tmp_path / "model", "--names", "ape,can"
    )
    assert SavedModel.load(tmp_path / "model").manifest.names == ["ape", "can"]
    frame = weights.with_name("frame.png")
    assert json.loads(
        afpose("predict", tmp_path / "model", frame, "--camera", LINEMOD_CAMERA, "--json")
    )["detections"]


def test_board_writes_its_file_and_pictures(afpose, board_dataset, tmp_path):
    assert "16 markers" in afpose("board", board_dataset, "--out", tmp_path / "board.yaml")
    assert len(read_board(tmp_path / "board.yaml").markers) == 16
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        "board_density.png",
        "board_top_down.png",
    ]


def test_exported_files_are_valid_onnx_that_computes_the_same(afpose, tmp_path):
    afpose("export", DEMO_MODEL, "--out", tmp_path / "out")
    for name in ("detector", "refiner"):
        onnx.checker.check_model(tmp_path / "out" / f"{name}.onnx", full_check=True)
    crop = np.random.default_rng(0).normal(size=(96, 96, 3)).astype(np.float32)
    (theirs,) = ReferenceEvaluator(str(tmp_path / "out" / "refiner.onnx")).run(
        None, {"image": crop.transpose(2, 0, 1)[None]}
    )
    ours = Runtime(precision="float32").load(SavedModel.load(DEMO_MODEL), "refiner")(crop)["dense"]
    assert np.allclose(theirs[0], ours, atol=2e-3)


def test_bench_times_every_path(afpose, small_cat):
    figures = json.loads(
        afpose("bench", CAT_MODEL, small_cat, "--object", 6, "--frames", 1, "--json")
    )
    assert all(
        figures[f"{path}_ms"] > 0
        for path in (
            "baseline",
            "imported",
            "detect",
            "detect_720p",
            "track",
            "track_depth",
            "grad_cam",
        )
    )
    assert figures["track_held"] == 1
    assert figures["track_ten_held"] >= 8


def test_bench_streams_to_the_node(afpose, small_cat):
    figures = json.loads(afpose("bench", CAT_MODEL, small_cat, "--stream", 1, "--depth", "--json"))
    # How fast it is depends on the computer. Every pose must answer a frame that was sent.
    assert figures["frames_per_second"] * figures["seconds"] == pytest.approx(40)
    answered = figures["poses_per_second"] * figures["seconds"]
    assert answered == pytest.approx(round(answered))
    assert 5 <= answered <= 40 + 3
    assert 0 < figures["median_latency_ms"] <= figures["p99_latency_ms"] < 1000 * figures["seconds"]
