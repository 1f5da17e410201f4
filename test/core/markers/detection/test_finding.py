"""Boards of each kind, with no labels and no board file. OpenCV's own detector is the judge."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.files.images import read_image
from afpose_core.markers.detection.codes import DICTIONARIES, dictionary
from afpose_core.markers.detection.inspection import inspect
from afpose_core.markers.detection.quads import as_grey
from afpose_core.markers.detection.tracking import StreamFrame, with_neighbours
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.removal.cleaning import MarkedFrame, clean_frame
from support import boards
from support.boards import Shot, decoded

BOARDS = {
    "charuco": ("5X5_100", boards.charuco("5X5_100")),
    "grid": ("APRILTAG_36H11", boards.grid("APRILTAG_36H11")),
    "aprilgrid": ("APRILTAG_36H11", boards.aprilgrid()),
}
SHOTS = {
    "distant": Shot(width=150, roll=100),
    "slanted and blurred": Shot(slant=60, blur=1.3, streak=3),
    "dim": Shot(light=(0.14, 0.13, 0.12), noise=1),
    "warm, on coloured paper": Shot(paper=(235, 220, 90), light=(1, 0.75, 0.45), roll=200),
    "close up": Shot(width=1300, shift=(130, 70)),
    "cut off, through a wide lens": Shot(width=520, shift=(170, 90), barrel=0.35),
}


def painted(image, sheets=None):
    outcome = clean_frame(MarkedFrame(image), LocalInpainter(), sheets)
    return outcome.image, (outcome.image != image).any(axis=2)


def disc(picture, centre, radius):
    return cv2.circle(np.zeros_like(picture), centre, radius, (1,), -1) > 0


@pytest.mark.parametrize("condition", SHOTS)
@pytest.mark.parametrize("kind", BOARDS)
def test_all_of_a_boards_ink_goes_and_nothing_beyond_its_paper(kind, condition):
    (name, picture), shot = BOARDS[kind], SHOTS[condition]
    result, changed = painted(shot.photograph(picture))
    assert decoded(result, name) == 0
    assert changed[shot.pixels(picture == 0)].mean() > 0.98
    paper = cv2.dilate(shot.pixels(picture >= 0).view(np.uint8), np.ones((7, 7))) > 0
    assert not changed[~paper].any()


@pytest.mark.parametrize("kind", ["charuco", "grid"])
@pytest.mark.parametrize("colour", [(30, 50, 170), (120, 120, 120), (242, 242, 242)])
def test_markers_that_a_cable_and_a_lid_touch_go_and_those_stay(kind, colour):
    (_, picture), shot = BOARDS[kind], Shot(width=480)
    cable = cv2.line(np.zeros_like(picture), (0, 110), (560, 330), (1,), 12) > 0
    lid = disc(picture, (270, 290), 55)
    _, changed = painted(shot.photograph(picture, [((190, 60, 40), cable), (colour, lid)]))
    assert changed[shot.pixels((picture == 0) & ~cable & ~lid)].mean() > 0.92
    assert changed[shot.pixels(cable)].mean() < 0.1
    assert changed[shot.pixels(lid)].mean() < 0.1


def test_markers_of_all_sizes_in_no_order_go_and_a_keyboard_beside_them_stays():
    picture, rng = np.full((900, 900), 255, np.uint8), np.random.default_rng(0)
    for number in range(8):
        side, (top, left) = rng.integers(60, 130), np.multiply(divmod(number, 4), 220)
        tag = dictionary("6X6_250").generateImageMarker(number, side)
        picture[top + rng.integers(20, 70) :, left + rng.integers(20, 70) :][:side, :side] = tag
    markers, shot = picture == 0, Shot(width=500)
    picture[560:890, 30:860] = boards.keyboard()
    _, changed = painted(shot.photograph(picture))
    assert changed[shot.pixels(markers)].mean() > 0.99
    assert not changed[shot.pixels((picture == 0) & ~markers)].any()


def test_colour_that_jpeg_has_smeared_is_not_taken_for_a_thing():
    picture, shot = boards.charuco(), Shot(width=240, slant=45, paper=(240, 200, 120))
    data = cv2.imencode(".jpg", shot.photograph(picture), [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
    _, changed = painted(cv2.imdecode(data, cv2.IMREAD_COLOR))
    assert changed[shot.pixels(picture == 0)].mean() > 0.98


@pytest.mark.parametrize("tone", [205, 240])
def test_a_white_thing_on_the_paper_stays(tone):
    picture, shot = boards.grid(gap=60), Shot(width=520)
    thing = disc(picture, (166, 166), 36) | disc(picture, (322, 245), 24)
    _, changed = painted(shot.photograph(picture, [((tone,) * 3, thing)]))
    assert changed[shot.pixels(thing)].mean() < 0.02
    assert changed[shot.pixels(picture == 0)].mean() > 0.98


@pytest.mark.parametrize(
    "picture",
    [
        boards.keyboard(),
        boards.keyboard(cv2.FONT_HERSHEY_DUPLEX, 9),
        boards.plate(),
        boards.plate([(70, 70, 30), (135, 130, 20)]),
    ],
    ids=["keyboard", "bold keyboard", "plate", "plate with two holes"],
)
@pytest.mark.parametrize("shot", [Shot(slant=0, roll=0), Shot(width=230, slant=40, blur=1)])
def test_look_alikes_are_left_alone(picture, shot):
    assert not painted(shot.photograph(picture))[1].any()


def test_no_pixel_of_an_ordinary_photograph_changes(data):
    for path in (data / "backgrounds").glob("*.jpg"):
        assert not painted(read_image(path))[1].any(), path.name


def test_a_real_board_on_video_goes(data):
    for path in sorted((data / "desk" / "rgb").iterdir())[::33]:
        assert decoded(image := read_image(path), "APRILTAG_36H11") > 5
        assert decoded(painted(image)[0], "APRILTAG_36H11") == 0


def test_the_inspection_finds_a_marker_of_every_dictionary_and_a_chessboard():
    tags = [dictionary(name).generateImageMarker(7, 60) for name in DICTIONARIES]
    picture = np.hstack([np.pad(tag, 20, constant_values=255) for tag in tags])
    assert len(inspect(np.dstack([picture] * 3)).markers) == len(DICTIONARIES)
    assert len(inspect(Shot().photograph(boards.chessboard())).solids) > 15


@pytest.mark.parametrize("picture", [boards.grid(), boards.chessboard()])
def test_what_the_finder_misses_is_caught_and_removed(picture):
    _, changed = painted(Shot().photograph(picture), sheets=[])
    assert changed[Shot().pixels(picture == 0)].mean() > 0.98


def test_a_frame_whose_markers_cannot_be_painted_is_not_called_clean():
    image = Shot().photograph(boards.grid())
    protected = np.zeros(image.shape[:2], bool)
    protected[:, :320] = True
    outcome = clean_frame(MarkedFrame(image, protected=protected), LocalInpainter())
    assert outcome.image is None
    assert "markers remain" in outcome.failure


@pytest.mark.parametrize("kind", ["charuco", "grid"])
def test_a_board_that_is_blurred_past_finding_is_placed_by_its_neighbours(kind):
    picture, sharp = BOARDS[kind][1], Shot(width=220)
    shots = [
        replace(sharp, shift=(6 * n, 2 * n), roll=15 + n, blur=4.5, streak=21) for n in range(5)
    ]
    shots[2] = replace(shots[2], blur=0.6, streak=1)
    images = [shot.photograph(picture) for shot in shots] + [sharp.photograph(picture * 0 + 255)]
    frames = [StreamFrame(x, "camera", as_grey(x), MarkedFrame(x).sheets()) for x in images]
    assert [bool(one.sheets) for one in frames] == [False, False, True, False, False, False]
    *marked, blank = with_neighbours(frames)
    for shot, one in zip(shots, marked, strict=True):
        assert painted(one.item, one.sheets)[1][shot.pixels(picture == 0)].mean() > 0.97
    assert not blank.sheets
