"""`predict --order`, `--region` and `--only`, and the demo that uses them."""

import json

import numpy as np
import PIL.Image
import pytest

from afpose_core.drawing.overlay import REGION_COLOUR, REJECTED_COLOUR, backdrop
from afpose_core.files.images import read_image, write_image
from afpose_core.geometry.depth import DepthImage
from afpose_core.observation import Observation
from support import DEMO_MODEL, synthetic
from support.scenes import eye, on_table, photograph

PARTS = [on_table(-0.16, 0.08, 0.6), on_table(0, -0.08, 0.6), on_table(0.16, 0, 0.6)]
CAMERA = "--camera", "600,600,319.5,239.5"


@pytest.fixture
def photo(tmp_path):
    write_image(path := tmp_path / "photo.png", photograph(eye(0, distance=0.7), PARTS)[0])
    return path


def shows(path, colour):
    return (np.abs(read_image(path).astype(int) - colour).max(axis=2) < 30).sum() > 100


@pytest.mark.parametrize("source", ["image", "tracked image", "bag"])
def test_order_region_and_only(afpose, photo, tmp_path, source):
    words = [photo, *CAMERA, *["--track"] * (source == "tracked image")]
    if source == "bag":
        afpose("make-bag", *words, "--out", tmp_path / "bag")
        words = [tmp_path / "bag"]
    choice = ["--order", "top", "--region", "-0.25,-0.2,0.5,0.08,0.2,0.9", "--only", "bracket"]
    out = tmp_path / "out"
    line = json.loads(afpose("predict", DEMO_MODEL, *words, *choice, "--json", "--out", out))
    found = line["detections"]
    assert [round(100 * one["position_m"][0]) for one in found] == [0, -16]
    assert all(one["free"] and one["visible"] > 0.9 for one in found)
    assert shows(next(out.glob("*.png")), REGION_COLOUR)


def test_a_rejected_candidate_is_drawn_in_another_colour(afpose, photo, tmp_path):
    for out, limit in (("found", 0.9), ("withheld", 1)):
        afpose("predict", DEMO_MODEL, photo, *CAMERA, "--min-score", limit, "--out", tmp_path / out)
        assert shows(tmp_path / out / "photo.png", REJECTED_COLOUR) == (out == "withheld")


def test_a_frame_with_no_colour_is_drawn_on_its_depth():
    depth = photograph(eye(), [on_table()])[1]
    picture = backdrop(Observation.from_depth(DepthImage(depth, synthetic.CAMERA)))[..., 0]
    assert picture.ravel()[depth.argmin()] > 200
    assert picture.ravel()[depth.argmax()] < 60


@pytest.mark.parametrize(
    ("words", "fault"),
    [(["--only", "bracket,nut"], "'nut', but"), (["--region", "0,0,1,1,1,1"], "the same z")],
)
def test_a_bad_choice_is_named(afpose, photo, words, fault):
    assert fault in afpose("predict", DEMO_MODEL, photo, *CAMERA, *words, status=2)


def test_the_demo_empties_its_bin(afpose, tmp_path):
    summary = json.loads(afpose("demo", "--bin", "--json", "--out", gif := tmp_path / "bin.gif"))
    assert (summary["picked"], summary["wrong_poses"]) == (summary["parts"], 0)
    assert summary["max_translation_mm"] < 3
    assert PIL.Image.open(gif).n_frames == summary["parts"] + 1
