"""Scans from real sensors, which blur outlines and the places where things meet the table."""

from itertools import islice

import numpy as np
import pytest

from afpose_core.errors import ScanError
from scan import desk_frames, scan_cat, scan_dragon, scanned


def test_the_cat_keeps_its_ears_and_tail_and_gains_nothing_from_the_table(data, tmp_path):
    figures, _ = scan_cat(data, tmp_path / "cat.ply")
    assert figures["p90_mm"] < 3
    assert np.abs(figures["size_error_mm"]).max() < 3


def test_the_slopes_that_stereo_invents_behind_an_outline_are_left_out(data, tmp_path):
    frames = list(islice(desk_frames(data), 0, 50, 2))
    figures, _ = scan_dragon(data, frames, tmp_path / "dragon.ply")
    # With those slopes, the dragon is 56 mm too wide.
    assert np.abs(figures["size_mm"] - (102.5, 45.9, 71.9)).max() < 15


@pytest.mark.parametrize(("stop", "step"), [(99, 6), (60, 4)], ids=["the whole desk", "a crumb"])
def test_a_camera_that_looks_at_a_wall_scans_nothing_before_it(data, tmp_path, stop, step):
    frames = list(islice(desk_frames(data), 0, stop, step))
    with pytest.raises(ScanError, match="with --at"):
        scanned(frames, len(frames), tmp_path / "desk.ply")
