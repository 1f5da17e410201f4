"""`afpose label`, and `import-mesh` through the commands."""

import json
import shutil
from contextlib import redirect_stderr
from io import StringIO
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Pose
from afpose_core.labelling.search import FrameSearcher
from afpose_core.render.rasteriser import rasterise
from afpose_ros.cli.main import main
from support import DEMO_MODEL, MESH_MODEL, PAPER_MODEL, boards
from support.disks import full_disk
from support.poses import assert_near, pose_of
from support.recordings import BOARD_FILE, on_board, record
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

ORBIT = [eye(0.12 * number, 0.9 + 0.01 * number, 0.6) for number in range(20)]
VIEWS = ORBIT[:10]
PAIR = [on_table(-0.09, 0, 0.5), on_table(0.09, 0.02, 2.7)]
CALIBRATION = """
image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [600, 0, 319.5, 0, 600, 239.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


def labelled(afpose, bag, *options, model=DEMO_MODEL):
    out = bag.with_name("dataset")
    counts = afpose("label", model, bag, "--out", out, "--test-share", 0, "--json", *options)
    return json.loads(counts), {one.number: one for one in load_dataset(out, split="train").frames}


def assert_labels(frame, truths, *, mm=4):
    assert len(frame.instances) == len(truths)
    for truth in truths:
        poses = (one.pose for one in frame.instances)
        nearest = min(poses, key=lambda x: np.linalg.norm(x.translation - truth.translation))
        assert_near(nearest, truth, mm=mm, degrees=2.5)


def smeared(frame, pose):
    """Make one instance unrecognisable in colour and in depth."""
    mask = cv2.dilate(rasterise(PART.mesh, pose, CAMERA).mask.view(np.uint8), np.ones((21, 21))) > 0
    return np.where(mask[..., None], cv2.blur(frame[0], (61, 61)), frame[0]), frame[1] * ~mask


@pytest.fixture(scope="module")
def pair():
    frames = [photograph(view, PAIR) for view in VIEWS]
    frames[4] = smeared(frames[4], VIEWS[4] @ PAIR[1])
    return frames


def test_a_frame_with_an_instance_that_was_missed_is_left_out(afpose, pair, tmp_path):
    counts, frames = labelled(afpose, record(tmp_path / "bag", pair, depth=True))
    assert (counts["kept"], counts["left_out_instance_unlabelled"], 4 in frames) == (9, 1, False)
    for number, frame in frames.items():
        assert_labels(frame, [VIEWS[number] @ place for place in PAIR])
    cameras = json.loads((tmp_path / "dataset/train/000001/scene_camera.json").read_text())
    assert cameras["3"]["stamp"] == pytest.approx(1.3)
    assert cv2.imread(str(tmp_path / "dataset" / "contact_sheet.png")).shape[1] > 1000


def test_the_cameras_motion_labels_from_colour_alone_what_each_frame_shows(afpose, pair, tmp_path):
    bag = record(tmp_path / "bag", pair, depth=False, views=VIEWS)
    assert "--fixed-frame" in afpose("label", DEMO_MODEL, bag, "--out", tmp_path / "x", status=2)
    counts, frames = labelled(afpose, bag, "--fixed-frame", "table")
    assert (counts["kept"], 4 in frames, counts["still_instances"]) == (9, False, 2)
    for number, frame in frames.items():
        assert_labels(frame, [VIEWS[number] @ place for place in PAIR])


def test_a_part_that_is_moved_gets_no_label_where_it_was_and_a_bad_tf_no_wrong_one(
    afpose, tmp_path
):
    places = [PAIR[number > 4] for number in range(10)]
    frames = [photograph(view, [place]) for view, place in zip(VIEWS, places, strict=True)]
    told = [
        view.retract(np.array([0.03, 0, 0, 0, 0, 0]) * (n == 2)) for n, view in enumerate(VIEWS)
    ]
    bag = record(tmp_path / "bag", frames, depth=True, views=told)
    counts, kept = labelled(afpose, bag, "--fixed-frame", "table")
    assert counts["kept"] >= 9
    for number, frame in kept.items():
        assert_labels(frame, [VIEWS[number] @ places[number]])


def test_a_camera_that_stands_still_verifies_nothing_without_depth(afpose, pair, tmp_path):
    bag = record(tmp_path / "bag", pair[:1] * 4, depth=False, views=VIEWS[:1] * 4)
    error = afpose(
        "label", DEMO_MODEL, bag, "--fixed-frame", "table", "--out", tmp_path / "x", status=2
    )
    assert "4 unverified" in error
    assert not (tmp_path / "x").exists()


def test_a_printed_board_gives_the_motion_and_is_erased(afpose, tmp_path):
    place = on_table(0, -0.09)
    frames = [on_board(view, place) for view in VIEWS[:6]]
    (tmp_path / "board.yaml").write_text(BOARD_FILE)
    bag = record(tmp_path / "bag", frames, depth=False)
    counts, kept = labelled(afpose, bag, "--board", tmp_path / "board.yaml")
    assert (counts["kept"], counts["frames_with_board"]) == (6, 6)
    for number, frame in kept.items():
        assert_labels(frame, [VIEWS[number] @ place], mm=5)
        assert boards.decoded(frames[number][0], "4X4_50") > 6
        assert boards.decoded(frame.read_image(), "4X4_50") == 0


def test_an_interrupted_run_resumes_in_either_pass(afpose, pair, tmp_path, monkeypatch):
    bag, calls = record(tmp_path / "bag", pair[:4], depth=True), []

    def interrupting(kind, name):
        original = getattr(kind, name)

        def counted(*arguments, **options):
            calls.append(name)
            if calls.count(name) == 3:
                raise KeyboardInterrupt
            return original(*arguments, **options)

        monkeypatch.setattr(kind, name, counted)

    interrupting(FrameSearcher, "search")
    interrupting(BopWriter, "add")
    words = ["label", DEMO_MODEL, bag, "--out", tmp_path / "dataset", "--test-share", 0]
    assert [main(list(map(str, words))) for _ in range(2)] == [130, 130]
    counts, frames = labelled(afpose, bag)
    assert (counts["kept"], calls.count("search"), calls.count("add")) == (4, 5, 5)
    assert_labels(frames[0], [VIEWS[0] @ place for place in PAIR])


def imported_model(afpose, folder):
    write_mesh(folder / "part.ply", PART.mesh, units="mm")
    afpose("import-mesh", folder / "part.ply", "--units", "mm", "--out", folder / "model")
    return folder / "model"


def test_an_imported_mesh_predicts_and_labels_and_says_what_it_lacks(afpose, pair, tmp_path):
    model, out = imported_model(afpose, tmp_path), ("--out", tmp_path / "x")
    bag = record(tmp_path / "bag", pair[:3], depth=True)
    lines = [json.loads(line) for line in afpose("predict", model, bag, "--json").splitlines()]
    assert [len(line["detections"]) for line in lines] == [2, 2, 2]
    assert_labels(labelled(afpose, bag, model=model)[1][2], [VIEWS[2] @ place for place in PAIR])
    scored = ("evaluate", model, tmp_path / "dataset", "--split", "train")
    assert json.loads(afpose(*scored, "--depth", "--json"))["add"] == 1
    assert "--depth" in afpose(*scored, status=2)
    assert "needs depth" in afpose("predict", model, bag, "--no-depth", status=2)
    assert "for networks" in afpose("explain", model, bag, "--deletion", *out, status=2)
    assert "no ONNX" in afpose("export", model, *out, status=2)
    assert "no refiner" in afpose("label", PAPER_MODEL, bag, *out, status=2)
    twice = [tmp_path / "part.ply"] * 2
    assert "--name" in afpose("import-mesh", *twice, "--units", "mm", *out, status=2)


@pytest.fixture(scope="module")
def orbit():
    return [photograph(view, PAIR[:1]) for view in ORBIT]


def test_a_part_that_is_lifted_away_is_not_labelled_meanwhile(afpose, orbit, tmp_path):
    frames = [photograph(ORBIT[n], []) if 4 <= n < 9 else orbit[n] for n in range(13)]
    bag = record(tmp_path / "bag", frames, depth=False, views=ORBIT)
    _, kept = labelled(afpose, bag, "--fixed-frame", "table")
    assert [*kept] == [0, 1, 2, 3, 9, 10, 11, 12]


@pytest.mark.parametrize("imported", [False, True])
def test_frozen_depth_does_not_label_a_part_that_is_gone(afpose, orbit, tmp_path, imported):
    model = imported_model(afpose, tmp_path) if imported else DEMO_MODEL
    frames = [orbit[0]] * 4 + [(photograph(ORBIT[0], [])[0], orbit[0][1])] * 4
    bag = record(tmp_path / "bag", frames, depth=True, views=ORBIT[:1] * 8)
    assert [*labelled(afpose, bag, "--fixed-frame", "table", model=model)[1]] == [0, 1, 2, 3]


def test_depth_that_froze_in_a_skipped_frame_is_not_used_or_written(afpose, orbit, tmp_path):
    views = [*ORBIT[:6], eye(0.62, 0.955, 0.6), *ORBIT[7:9]]
    frames = [*orbit[:6], *((photograph(view, PAIR[:1])[0], orbit[5][1]) for view in views[6:])]
    bag = record(tmp_path / "bag", frames, depth=True, views=views)
    _, kept = labelled(afpose, bag, "--fixed-frame", "table", "--every", 2)
    assert [frame.depth_path is not None for frame in kept.values()] == [True] * 3 + [False] * 2
    for number, frame in kept.items():
        assert_labels(frame, [views[number] @ PAIR[0]])


def shifted(x=0.0, y=0.0, z=0.0):
    return Pose(np.eye(3), np.array([x, y, z]))


WRONG_TF = {
    "drift in x": lambda number, view: view @ shifted(x=0.002 * number),
    "drift in z": lambda number, view: view @ shifted(z=0.002 * number),
    "extrinsic in x": lambda _, view: shifted(x=0.03) @ view,
    "extrinsic in z": lambda _, view: shifted(z=0.03) @ view,
    "extrinsic rotation": lambda _, view: pose_of((0, 2, 0)) @ view,
    "scale": lambda _, view: Pose(view.rotation, 1.04 * view.translation),
    "a jump": lambda number, view: view @ shifted(y=0.025 * (number > 9)),
    "one frame in z": lambda number, view: shifted(z=0.03 * (number == 7)) @ view,
}


def labels_if_any(bag, *options):
    """Refusing the whole bag is right too, if it is the camera's poses that get the blame."""
    out = bag.with_name("dataset")
    words = "label", DEMO_MODEL, bag, "--out", out, "--test-share", 0, *options
    with redirect_stderr(StringIO()) as logged:
        if main([str(word) for word in words]) == 0:
            return load_dataset(out, split="train").frames
    assert "camera's poses do not fit the images" in logged.getvalue()
    return []


@pytest.mark.parametrize("fault", WRONG_TF)
def test_wrong_camera_poses_give_no_wrong_label(orbit, tmp_path, fault):
    told = [WRONG_TF[fault](number, view) for number, view in enumerate(ORBIT)]
    bag = record(tmp_path / "bag", orbit, depth=False, views=told)
    for frame in labels_if_any(bag, "--fixed-frame", "table"):
        assert_labels(frame, [ORBIT[frame.number] @ PAIR[0]], mm=8)


def test_right_camera_poses_correct_a_model_that_is_unsure_of_distance(afpose, data, tmp_path):
    cat = load_dataset(data / "linemod", split="train")
    frames, known = cat.frames[::4], cat.objects[6]
    truths = [frame.instances[0].pose for frame in frames]
    images = [(frame.read_image(), None) for frame in frames]
    bag = record(tmp_path / "bag", images, depth=False, views=truths, camera=frames[0].camera)
    options = "--fixed-frame", "table", "--mesh", known.mesh_path, "--units", "mm"
    _, kept = labelled(afpose, bag, *options, model=MESH_MODEL)
    assert len(kept) > 0.75 * len(frames)
    for number, frame in kept.items():
        assert_near(frame.instances[0].pose, truths[number], mm=8, degrees=5)


def test_a_board_that_slides_gives_no_wrong_label(tmp_path):
    place = on_table(0, -0.09)
    frames = [on_board(view, place, slid=0.002 * number) for number, view in enumerate(ORBIT)]
    (board := tmp_path / "board.yaml").write_text(BOARD_FILE)
    bag = record(tmp_path / "bag", frames, depth=False)
    for frame in labels_if_any(bag, "--board", board, "--keep-markers"):
        assert_labels(frame, [ORBIT[frame.number] @ place], mm=8)


@pytest.mark.parametrize("missed", [range(4, 7), range(7, 10), range(3)])
def test_frames_that_miss_a_moving_part_are_left_out(afpose, tmp_path, missed):
    frames = []
    for number, view in enumerate(VIEWS):
        moving = on_table(0.11, 0.02 * number - 0.09, 2.7)
        frame = photograph(view, [PAIR[0], moving])
        frames.append(smeared(frame, view @ moving) if number in missed else frame)
    bag = record(tmp_path / "bag", frames, depth=True, views=VIEWS)
    _, kept = labelled(afpose, bag, "--fixed-frame", "table")
    assert [*kept] == [number for number in range(10) if number not in missed]
    assert all(len(frame.instances) == 2 for frame in kept.values())


@pytest.mark.parametrize("order", [1, -1])
def test_a_part_that_stays_missed_keeps_its_frames_out_without_tf(afpose, tmp_path, order):
    frames = [photograph(view, PAIR) for view in ORBIT[:16]]
    frames[3:] = [smeared(frames[n], ORBIT[n] @ PAIR[1]) for n in range(3, 16)]
    _, kept = labelled(afpose, record(tmp_path / "bag", frames[::order], depth=True))
    assert [*kept] == sorted(range(16)[::order][:3])


@pytest.mark.parametrize(("reach", "expected"), [(50, [1]), (2, [4, 5])])
def test_a_part_that_one_frame_shows_keeps_the_frames_near_it_out(
    afpose, pair, tmp_path, monkeypatch, reach, expected
):
    monkeypatch.setattr("afpose_core.labelling.absences.SINGLE_DETECTION_FRAMES", reach)
    frames = [pair[n] if n == 1 else smeared(pair[n], VIEWS[n] @ PAIR[1]) for n in range(6)]
    assert [*labelled(afpose, record(tmp_path / "bag", frames, depth=True))[1]] == expected


@pytest.mark.parametrize("with_tf", [False, True])
def test_a_part_that_depth_shows_to_be_removed_costs_no_frames(afpose, orbit, tmp_path, with_tf):
    frames = [photograph(view, PAIR) for view in VIEWS[:4]] + orbit[4:10]
    bag = record(tmp_path / "bag", frames, depth=True, views=VIEWS)
    _, kept = labelled(afpose, bag, *(("--fixed-frame", "table") if with_tf else ()))
    assert [len(frame.instances) for frame in kept.values()] == [2] * 4 + [1] * 6


def test_a_part_that_leaves_the_image_costs_only_the_frames_at_its_border(afpose, tmp_path):
    view = eye(0, 1.2, 0.6)
    across = [view.inverse().rotation[:2, 0] * (0.14 + 0.04 * number) for number in range(12)]
    frames = [photograph(view, [on_table(), on_table(*place, 2.7)]) for place in across]
    _, kept = labelled(afpose, record(tmp_path / "bag", frames, depth=True))
    assert {0, 1, 2, 9, 10, 11} <= kept.keys()
    for number, frame in kept.items():
        in_view = rasterise(PART.mesh, view @ on_table(*across[number], 2.7), CAMERA).mask
        assert len(frame.instances) == 2 or in_view.sum() < 200


@pytest.mark.parametrize("changed", ["bag", "model", "calibration"])
def test_work_on_other_inputs_is_not_resumed(afpose, orbit, tmp_path, monkeypatch, changed):
    model, first = shutil.copytree(DEMO_MODEL, tmp_path / "model"), 0
    bag = record(tmp_path / "bag", orbit[:3], depth=True)
    (calibration := tmp_path / "camera.yaml").write_text(CALIBRATION)
    options = "--camera", calibration, "--test-share", 0
    words = "label", model, bag, "--out", tmp_path / "dataset", *options
    with monkeypatch.context() as patch:
        patch.setattr(BopWriter, "add", Mock(side_effect=KeyboardInterrupt))
        assert main([str(word) for word in words]) == 130
    if changed == "bag":
        shutil.rmtree(bag)
        record(bag, orbit[(first := 10) : 13], depth=True)
    elif changed == "calibration":
        calibration.write_text(CALIBRATION.replace("600", "601"))
    else:
        weights = bytearray((model / "refiner.safetensors").read_bytes())
        weights[-2] ^= 1
        (model / "refiner.safetensors").write_bytes(weights)
    assert f"differs in: {changed}." in afpose(*words, status=2)
    for number, frame in labelled(afpose, bag, *options, "--overwrite", model=model)[1].items():
        assert_labels(frame, [ORBIT[first + number] @ PAIR[0]])


@pytest.mark.parametrize("room", [20_000, 300_000])
def test_a_full_disk_is_named_and_the_run_resumes(afpose, tmp_path, room):
    frames = [photograph(view, PAIR[:1], noise=3) for view in VIEWS[:3]]
    bag = record(tmp_path / "bag", frames, depth=True)
    afpose("label", DEMO_MODEL, bag, "--out", tmp_path / "to fill the caches")
    with full_disk(room):
        words = "label", DEMO_MODEL, bag, "--out", tmp_path / "dataset", "--test-share", 0
        assert "free some space" in afpose(*words, status=2)
    assert [frame.read_image().shape for frame in labelled(afpose, bag)[1].values()] == [
        frame[0].shape for frame in frames
    ]
