"""Things rest on the table, on each other or in the bin, and never inside one another."""

from itertools import permutations

import numpy as np
import pytest

from afpose_core.geometry import Pose
from afpose_core.synthetic.layouts import in_bin, on_table
from afpose_core.synthetic.scene import Item, Material
from afpose_core.synthetic.solids import box

SIZE, GREY = np.array([0.08, 0.05, 0.02]), Material(np.full(3, 150))
BRICK = Item(box(SIZE), Pose.identity(), GREY, object_id=1)
POINTS = np.vstack([BRICK.mesh.vertices, BRICK.mesh.sample_points(3000)])


def separation(one, other):
    """Return the gap between two bricks, which is negative if they share a volume."""
    return (np.abs((other.pose.inverse() @ one.pose).apply(POINTS)) - SIZE / 2).max(axis=1).min()


@pytest.mark.parametrize("seed", range(3))
def test_a_heap_stays_in_its_bin_and_each_part_is_held_up(seed):
    inside = np.array([0.22, 0.16, 0.1])
    bricks = in_bin([BRICK] * 14, inside, GREY, np.random.default_rng(seed)).items[:-1]
    assert min(separation(*pair) for pair in permutations(bricks, 2)) > -0.001
    lowest = []
    for brick in bricks:
        corners = brick.pose.apply(BRICK.mesh.vertices)
        assert (np.abs(corners[:, :2]) <= inside[:2] / 2 + 0.2 * corners[:, 2:] + 0.001).all()
        lowest.append(corners[:, 2].min())
        gaps = [separation(brick, other) for other in bricks if other is not brick]
        assert min(lowest[-1], *gaps) < 0.003
    assert min(lowest) > -1e-9
    assert max(lowest) > 0.015


def test_parts_with_room_lie_on_a_face_and_on_more_than_one():
    bricks = on_table([BRICK] * 20, 0.6, np.random.default_rng(0), leaning=0).items
    heights = np.array([brick.pose.translation[2] for brick in bricks])
    faces = np.abs(heights[:, None] - SIZE / 2) < 1e-4
    assert faces.any(axis=1).all()
    assert faces.any(axis=0).sum() > 1
