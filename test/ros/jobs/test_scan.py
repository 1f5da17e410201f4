"""Scans from real sensors, which blur outlines and the places where things meet the table."""

from itertools import islice

import numpy as np

from scan import desk_frames, scan_cat, scan_dragon


def test_the_cat_keeps_its_ears_and_tail_and_gains_nothing_from_the_table(data, tmp_path):
    figures, _ = scan_cat(data, tmp_path / "cat.ply")
    assert figures["p90_mm"] < 3
    assert np.abs(figures["size_error_mm"]).max() < 3


def test_the_slopes_that_stereo_invents_behind_an_outline_are_left_out(data, tmp_path):
    frames = list(islice(desk_frames(data), 0, 50, 2))
    figures, _ = scan_dragon(data, frames, tmp_path / "dragon.ply")
    # With those slopes, the dragon is 56 mm too wide.
    assert np.abs(figures["size_mm"] - (102.5, 45.9, 71.9)).max() < 15
