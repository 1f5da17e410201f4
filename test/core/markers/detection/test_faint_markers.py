"""Markers that are too blurred, dim or hidden to trace, through `afpose inpaint`."""

import json

import cv2
import numpy as np
import pytest

from afpose_core.files.images import read_image
from afpose_core.markers.detection.codes import dictionary
from afpose_ros.encodings import decode_image
from support import boards
from support.bags import contents, raw_image, write_ros2
from support.boards import Shot


@pytest.fixture
def inpaint(afpose, tmp_path):
    """Return each image's changed pixels. Each has a topic of its own, so none helps another."""

    def run(images):
        rows = [(f"/camera_{n}", n + 1, raw_image(n + 1, x)) for n, x in enumerate(images)]
        source, out = write_ros2(tmp_path / "in", rows), tmp_path / "out"
        assert not json.loads(afpose("inpaint", source, "--out", out, "--json"))["left_out"]
        results = (decode_image(message) for _, message in contents(out))
        return [(x != y).any(axis=2) for x, y in zip(images, results, strict=True)]

    return run


def test_boards_under_motion_blur_are_cleaned(inpaint):
    cases = [
        (boards.chessboard(), Shot(width=320, slant=21, roll=-18, blur=0.9, streak=7)),
        (boards.chessboard(), Shot(width=194, slant=34, roll=49, blur=1.1, streak=7)),
        (boards.chessboard(), Shot(width=375, slant=45, roll=-39, streak=6, light=(0.3,) * 3)),
        (boards.aprilgrid(), Shot(width=272, slant=17, roll=34, streak=5, light=(0.6,) * 3)),
        (boards.charuco(), Shot(width=240, slant=30, roll=40, blur=1.2, streak=7)),
        (boards.grid(), Shot(width=200, slant=40, roll=-50, blur=1.2, streak=7)),
    ]
    changes = inpaint([shot.photograph(picture) for picture, shot in cases])
    for (picture, shot), changed in zip(cases, changes, strict=True):
        assert changed[shot.pixels(picture == 0)].mean() > 0.97, shot


def test_blurred_look_alikes_are_neither_painted_nor_left_out(inpaint):
    pictures = boards.keyboard(), boards.keyboard(cv2.FONT_HERSHEY_DUPLEX, 9), boards.plate()
    shots = Shot(width=320, roll=-18, blur=0.9, streak=7), Shot(width=220, slant=40, streak=5)
    assert not np.any(inpaint([shot.photograph(x) for x in pictures for shot in shots]))


def test_a_dim_scrap_of_a_second_sheet_goes_and_a_keyboard_stays(inpaint):
    scrap, board = boards.grid("6X6_250", 3, 2, gap=36), boards.grid()
    corner = Shot(width=110, slant=35, roll=20, shift=(300, 120), paper=(75, 75, 75))
    keys, soft = Shot(width=220, roll=0, shift=(150, -150)), {"blur": 1.3, "streak": 3}
    image = corner.photograph(scrap, background=np.full((480, 640, 3), 30, np.uint8))
    image = keys.photograph(boards.keyboard(), background=image)
    (changed,) = inpaint([Shot(width=260, shift=(-150, 0), **soft).photograph(board, (), image)])
    assert changed[corner.pixels(scrap == 0)].mean() > 0.97
    assert not changed[keys.pixels(boards.keyboard() == 0)].any()


def test_the_second_sheet_in_linemods_background_goes(inpaint, data):
    centres = {
        108: [(560, 214), (581, 203), (601, 193), (577, 263), (558, 274)],
        116: [(623, 336), (614, 367)],
        342: [(540, 334), (531, 365), (580, 317), (523, 395)],
        743: [(612, 427), (627, 406)],
    }
    images = [read_image(data / f"linemod/data/06/rgb/{number:04}.jpg") for number in centres]
    for points, changed in zip(centres.values(), inpaint(images), strict=True):
        for x, y in points:
            assert changed[y - 4 : y + 5, x - 4 : x + 5].all()


def test_loose_markers_that_a_bin_half_hides_go_and_the_bin_stays(inpaint):
    picture, shot = np.full((700, 900), 255, np.uint8), Shot(width=560)
    for number, (top, left) in enumerate([(570, 400), (200, 150), (380, 630), (90, 480)]):
        picture[top:, left:][:110, :110] = dictionary("5X5_100").generateImageMarker(number, 110)
    (box := np.zeros(picture.shape, bool))[160:520, 220:670] = True
    (changed,) = inpaint([shot.photograph(picture, [((40, 60, 170), box)])])
    assert changed[shot.pixels((picture == 0) & ~box)].mean() > 0.97
    assert changed[shot.pixels(box)].mean() < 0.01
