import numpy as np
import pytest

from afpose_core.matching.registration import image_offset


def blocks():
    """Return an image and the depth of some blocks on a table."""
    image, depth = np.full((480, 640, 3), 120, np.uint8), np.full((480, 640), 0.8, np.float32)
    for index, (top, left) in enumerate([(60, 80), (200, 300), (310, 120), (90, 470)]):
        image[top : top + 90, left : left + 70] = 200 if index % 2 else 50
        depth[top : top + 90, left : left + 70] = 0.75
    return image, depth


@pytest.mark.parametrize("offset", [(0, 0), (6, 0), (-4, 10)])
def test_the_offset_of_an_image_is_found(offset):
    image, depth = blocks()
    assert image_offset(np.roll(image, offset, (1, 0)), depth, 600) == pytest.approx(offset, abs=2)


def test_an_image_of_something_else_has_no_offset():
    image, depth = blocks()
    noise = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    for other in (0 * image, noise.repeat(8, axis=0).repeat(8, axis=1)):
        assert not image_offset(other, depth, 600).any()
