"""`afpose explain`, with a mesh alone and with every method."""

import cv2
import numpy as np
import pytest

from afpose_core.drawing.agreement import BLUE, OPACITY, PANEL_WIDTH, RED, YELLOW
from afpose_core.files.images import as_millimetres, read_image, write_image
from afpose_core.models.conversions import import_meshes
from afpose_core.saliency import METHODS
from support import DEMO_MODEL
from support.scenes import eye, on_table, photograph
from support.synthetic import PART

CAMERA = "--camera", "600,600,319.5,239.5"
IMAGE, DEPTH = photograph(eye(), [on_table()])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return import_meshes([PART], tmp_path_factory.mktemp("bracket") / "model").folder


@pytest.fixture
def explain(afpose, model, tmp_path):
    """Return what is printed about a frame, and the first row's pictures of depth and edges."""

    def run(image, depth, *options):
        write_image(tmp_path / "color_0.png", image)
        cv2.imwrite(str(tmp_path / "depth_0.png"), as_millimetres(depth))
        out = tmp_path / "color_0.png", "--depth", tmp_path, "--out", tmp_path / "out"
        printed = afpose("explain", model, *out, *CAMERA, *options)
        row = read_image(tmp_path / "out" / "color_0.png")[24:324].astype(int)
        return printed, row[:, PANEL_WIDTH : 2 * PANEL_WIDTH], row[:, 2 * PANEL_WIDTH :]

    return run


def tinted(picture, colour):
    """Count the pixels that are a grey under this colour."""
    return (np.ptp(picture - OPACITY * np.array(colour), axis=2) < 3).sum()


def dots(picture, colour):
    return (picture == colour).all(axis=2).sum()


def test_a_true_pose_agrees_with_depth_and_edges(explain):
    printed, depth, edges = explain(IMAGE, DEPTH)
    assert "explained bracket_0" in printed
    assert tinted(depth, BLUE) > 20 * (1 + tinted(depth, RED) + tinted(depth, YELLOW))
    assert dots(edges, BLUE) > 4 * (1 + dots(edges, RED))


def test_a_rejected_candidate_shows_what_hides_it(explain):
    covered = DEPTH.copy()
    covered[:, 335:] = 0.3
    printed, depth, _ = explain(IMAGE, covered, "--min-score", 1)
    assert "explained the best rejected candidate (bracket was withheld" in printed
    assert min(tinted(depth, BLUE), tinted(depth, YELLOW)) > 2000


def test_deletion_takes_every_method(afpose, tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.saliency.perturbation.WINDOWS_ACROSS", 2)
    monkeypatch.setattr("afpose_core.saliency.perturbation.SAMPLES", 20)
    write_image(path := tmp_path / "frame.png", IMAGE)
    options = "--deletion", "--method", "all", "--out", tmp_path / "out"
    table = afpose("explain", DEMO_MODEL, path, *CAMERA, *options)
    assert all(f"| {method} " in table for method in METHODS)
