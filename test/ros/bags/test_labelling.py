"""`afpose label`, and `import-mesh` through the commands."""

import json

import cv2
import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.files.meshes import write_mesh
from afpose_core.labelling.survey import Surveyor
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from afpose_ros.bags import writing
from afpose_ros.cli.main import main
from afpose_ros.messages import SECOND
from support import DEMO_MODEL, PAPER_MODEL, boards
from support.bags import tf_message, write_ros2
from support.poses import assert_near
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

VIEWS = [eye(0.12 * number, 0.9 + 0.01 * number, 0.6) for number in range(10)]
PAIR = [on_table(-0.09, 0, 0.5), on_table(0.09, 0.02, 2.7)]
BOARD_FILE = "{kind: grid, dictionary: 4X4_50, columns: 4, rows: 3, marker_mm: 48, gap_mm: 12}"


def record(path, frames, *, depth, views=None):
    entries = []
    for number, (image, metres) in enumerate(frames):
        stamp = SECOND + number * SECOND // 10
        header = writing.header_message(stamp)
        messages = {"/camera/camera_info": writing.info_message(header, CAMERA)}
        messages["/camera/image_raw"] = writing.image_message(header, image)
        if depth:
            messages["/camera/depth/image_raw"] = writing.depth_message(header, metres)
        if views:
            messages["/tf"] = tf_message(stamp, "table", header.frame_id, views[number].inverse())
        entries += [(topic, stamp, one) for topic, one in messages.items()]
    return write_ros2(path, entries)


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


def test_the_cameras_motion_labels_from_colour_alone_even_what_was_missed(afpose, pair, tmp_path):
    bag = record(tmp_path / "bag", pair, depth=False, views=VIEWS)
    assert "--fixed-frame" in afpose("label", DEMO_MODEL, bag, "--out", tmp_path / "x", status=2)
    counts, frames = labelled(afpose, bag, "--fixed-frame", "table")
    assert (counts["kept"], counts["labels_recovered"], counts["still_instances"]) == (10, 1, 2)
    for number, frame in frames.items():
        assert_labels(frame, [VIEWS[number] @ place for place in PAIR])


def test_a_part_that_is_moved_gets_no_label_where_it_was_and_a_bad_tf_no_wrong_one(
    afpose, tmp_path
):
    places = [PAIR[number > 4] for number in range(10)]
    frames = [photograph(view, [place]) for view, place in zip(VIEWS, places, strict=True)]
    told = [
        view.changed(np.array([0.03, 0, 0, 0, 0, 0]) * (n == 2)) for n, view in enumerate(VIEWS)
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
    picture, place = np.dstack([boards.grid()] * 3), on_table(0, -0.09)
    table_from_picture = np.array([[0.0005, 0, -0.134], [0, -0.0005, 0.2], [0, 0, 0], [0, 0, 1]])
    frames = []
    for view in VIEWS[:6]:
        homography = CAMERA.as_matrix() @ view.as_matrix()[:3] @ table_from_picture
        soft = cv2.GaussianBlur(picture, (0, 0), 0.9)
        image = cv2.warpPerspective(soft, homography, CAMERA.size, borderValue=(90,) * 3)
        raster = rasterise(PART.mesh, view @ place, CAMERA)
        shade(PART.mesh, view @ place, raster, np.random.default_rng(5)).lay_over(image)
        frames.append((image, None))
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

    interrupting(Surveyor, "survey")
    interrupting(BopWriter, "add")
    words = ["label", DEMO_MODEL, bag, "--out", tmp_path / "dataset", "--test-share", 0]
    assert [main(list(map(str, words))) for _ in range(2)] == [130, 130]
    counts, frames = labelled(afpose, bag)
    assert (counts["kept"], calls.count("survey"), calls.count("add")) == (4, 5, 5)
    assert_labels(frames[0], [VIEWS[0] @ place for place in PAIR])


def test_an_imported_mesh_predicts_and_labels_and_says_what_it_lacks(afpose, pair, tmp_path):
    write_mesh(tmp_path / "part.ply", PART.mesh, units="mm")
    model, out = tmp_path / "model", ("--out", tmp_path / "x")
    afpose("import-mesh", tmp_path / "part.ply", "--units", "mm", "--out", model)
    bag = record(tmp_path / "bag", pair[:3], depth=True)
    lines = [json.loads(line) for line in afpose("predict", model, bag, "--json").splitlines()]
    assert [len(line["detections"]) for line in lines] == [2, 2, 2]
    assert_labels(labelled(afpose, bag, model=model)[1][2], [VIEWS[2] @ place for place in PAIR])
    scored = ("evaluate", model, tmp_path / "dataset", "--split", "train")
    assert json.loads(afpose(*scored, "--depth", "--json"))["add"] == 1
    assert "--depth" in afpose(*scored, status=2)
    assert "needs depth" in afpose("predict", model, bag, "--no-depth", status=2)
    assert "no saliency" in afpose("explain", model, bag, *out, status=2)
    assert "no ONNX" in afpose("export", model, *out, status=2)
    assert "no refiner" in afpose("label", PAPER_MODEL, bag, *out, status=2)
    twice = [tmp_path / "part.ply"] * 2
    assert "--name" in afpose("import-mesh", *twice, "--units", "mm", *out, status=2)
