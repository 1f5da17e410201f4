import json
import shutil

import cv2
import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.datasets.loading import load_every_split
from afpose_core.markers.batch.datasets import MarkedDataset, inpaint_dataset
from afpose_core.markers.detection.quads import polygon_mask
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.removal.cleaning import MarkedFrame, clean_frame
from afpose_core.markers.removal.masks import band
from afpose_core.markers.removal.measures import correlation, fine_detail, pixel_differences
from support.poses import pose_of
from support.synthetic import BOARD, CAMERA, board_frame, view_of, write_board_dataset

SHEET = Sheet.from_board(BOARD, view_of(0), CAMERA)
DICTIONARIES = ["4X4_50", "6X6_250", "ARUCO_ORIGINAL", "APRILTAG_16h5", "APRILTAG_36h11"]


def decoded(image, dictionary):
    return len(
        cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary)).detectMarkers(image)[
            0
        ]
    )


@pytest.mark.parametrize("name", DICTIONARIES)
def test_markers_of_any_dictionary_go_without_labels(name):
    dictionary = getattr(cv2.aruco, f"DICT_{name}")
    image = board_frame(view_of(3), dictionary)
    assert decoded(image, dictionary) >= 14
    assert decoded(clean_frame(MarkedFrame(image), LocalInpainter()).image, dictionary) == 0


def test_a_single_tag_goes_and_the_rest_of_the_frame_stays():
    image = np.full((240, 320, 3), 225, np.uint8)
    tag = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11).generateImageMarker(
        7, 80
    )
    image[80:160, 120:200] = tag[..., None] * 0.8 + 20
    changed = (clean_frame(MarkedFrame(image), LocalInpainter()).image != image).any(axis=2)
    assert changed[80:160, 120:200].mean() > 0.99
    assert changed.sum() == changed[60:180, 100:220].sum()


@pytest.mark.parametrize("board", [SHEET, None])
@pytest.mark.parametrize("colour", [(200, 40, 40), (20, 30, 110), (150, 150, 150), (240, 240, 240)])
def test_a_thing_that_lies_over_a_marker_survives(board, colour):
    image, corners = board_frame(view_of(0)), SHEET.in_image(BOARD.markers[6])
    thing = (
        cv2.circle(np.zeros((480, 640), np.uint8), corners[0].astype(int).tolist(), 17, 1, -1) > 0
    )
    image[thing] = colour
    changed = (clean_frame(MarkedFrame(image, board), LocalInpainter()).image != image).any(axis=2)
    # Where a white thing lies on the white paper, nothing can tell them apart.
    visible = thing & polygon_mask(corners[None], CAMERA.size) if min(colour) > 200 else thing
    assert changed[visible].mean() < 0.1
    assert changed[polygon_mask(corners[None], CAMERA.size) & ~thing].mean() > 0.5


def test_the_clutter_differs_in_every_frame():
    first, second = board_frame(view_of(0)), board_frame(view_of(0))
    second[0, 0] += 1
    details = [
        fine_detail(clean_frame(MarkedFrame(x, SHEET), LocalInpainter()).image)
        for x in (first, second)
    ]
    inner = cv2.erode(band([SHEET], CAMERA.size).view(np.uint8), np.ones((21, 21), np.uint8)) > 0
    assert abs(correlation(*(detail[inner] for detail in details))) < 0.3


def test_pixel_differences_by_hand():
    before, after = np.full((1, 4, 3), 200, np.uint8), np.full((1, 4, 3), 200, np.uint8)
    after[0, 0] = (0, 100, 230)
    assert pixel_differences(before, after, np.array([[1, 1, 0, 0]], bool)) == {
        "all": 27.5,
        "markers": 55,
        "rest": 0,
    }


def test_linemod_converts_in_its_own_layout_and_the_cat_is_untouched(small_cat, tmp_path):
    marked = MarkedDataset(small_cat, ["6"])
    summary = inpaint_dataset(marked, tmp_path / "clean", LocalInpainter())
    assert (summary["cleaned"], summary["left_out"]) == (16, {})
    assert (tmp_path / "clean.report" / "contact_sheet.png").exists()
    before, after = (load_dataset(root, split="test") for root in (small_cat, tmp_path / "clean"))
    ((_, board),), correlations = marked.boards.values(), []
    for old, new in zip(before.frames, after.frames, strict=True):
        pose, cat = old.instances[0].pose, before.object_pixels(old)
        assert new.image_path.suffix == ".png"
        assert np.array_equal(new.instances[0].pose.as_matrix(), pose.as_matrix())
        assert np.array_equal(new.read_image()[cat], old.read_image()[cat])
        inside = band([Sheet.from_board(board, pose, old.camera)], old.camera.size)
        correlations.append(correlation(*(fine_detail(x.read_image())[inside] for x in (old, new))))
    assert np.mean(correlations) < 0.3


class Interrupted(LocalInpainter):
    workers = 1

    def __init__(self, limit):
        self.limit, self.painted = limit, 0

    def paint(self, image, sheets, mask, rejected):
        self.painted += not rejected
        if self.painted > self.limit:
            raise KeyboardInterrupt
        return super().paint(image, sheets, mask, rejected)


def test_a_conversion_resumes_and_leaves_out_a_frame_that_it_cannot_read(board_dataset, tmp_path):
    source, out = shutil.copytree(board_dataset, tmp_path / "source"), tmp_path / "clean"
    (broken := source / "train" / "000001" / "rgb" / "000011.png").write_bytes(
        broken.read_bytes()[:9999]
    )
    with pytest.raises(KeyboardInterrupt):
        inpaint_dataset(MarkedDataset(source, board=BOARD), out, Interrupted(7))
    assert not out.exists()
    inpaint_dataset(MarkedDataset(source, board=BOARD), out, rest := Interrupted(99))
    assert rest.painted == 4
    assert [frame.number for frame in load_every_split(out).frames] == [
        0,
        2,
        4,
        6,
        8,
        10,
        1,
        3,
        5,
        7,
        9,
    ]
    report = json.loads((tmp_path / "clean.report" / "report.json").read_text())
    assert list(report["left_out"]) == ["train/000001/rgb/000011.png"]


def test_a_label_that_is_half_a_marker_off_is_corrected():
    pose = view_of(0) @ pose_of((0, 0, 0), (0.02, 0.012, 0))
    (sheet,) = MarkedFrame(board_frame(view_of(0)), Sheet.from_board(BOARD, pose, CAMERA)).sheets()
    assert np.abs(sheet.in_image(BOARD.markers) - SHEET.in_image(BOARD.markers)).max() < 1


def test_pictures_that_are_not_frames_are_mentioned(tmp_path):
    source = write_board_dataset(tmp_path / "source", count=2)
    scene = source / "train" / "000001"
    shutil.copytree(scene / "rgb", scene / "right_camera")
    shutil.copy(scene / "rgb" / "000001.png", scene / "rgb" / "preview.png")
    summary = inpaint_dataset(
        MarkedDataset(source, board=BOARD), tmp_path / "out", LocalInpainter()
    )
    left_out, copied = summary["notes"]
    assert "preview.png is left out" in left_out
    assert "right_camera has pictures" in copied
