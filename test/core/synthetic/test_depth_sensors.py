"""Each fault of a depth sensor, alone, on a block 10 cm above a table."""

import numpy as np
import pytest

from afpose_core.geometry import Camera
from afpose_core.synthetic.depth_sensors import SENSOR_RANGES, DepthSensor
from afpose_core.synthetic.rendering import Surfaces

CAMERA, BLOCK = Camera(600, 600, 159.5, 119.5, (320, 240)), np.s_[80:160, 120:200]
EXACT = np.full((240, 320), 0.6, np.float32)
EXACT[BLOCK] = 0.5


def measured(sensor, albedo=0.8):
    normals, colours = np.zeros((240, 320, 3), "f"), np.full((240, 320, 3), 0.8, "f")
    normals[..., 2], colours[BLOCK] = -1, albedo
    seen = Surfaces(EXACT, 0 * EXACT, normals, colours, np.zeros((240, 320, 2), "f"))
    return sensor.measure(seen, CAMERA, np.random.default_rng(0))


def test_the_default_sensor_is_exact():
    assert np.array_equal(measured(DepthSensor()), EXACT)


@pytest.mark.parametrize(("baseline", "side"), [(0.054, np.s_[110:120]), (-0.054, np.s_[200:210])])
def test_the_shadow_falls_away_from_the_projector_and_is_as_wide_as_the_disparity(baseline, side):
    # The block and the table differ by 10.8 pixels of disparity.
    lost = measured(DepthSensor(baseline=baseline))[120] == 0
    assert lost.sum() == lost[side].sum() == 10


def test_noise_has_its_stated_size_at_a_distance():
    errors = (measured(DepthSensor(noise=0.003, grain=2)) - EXACT)[EXACT > 0.55]
    assert errors.std() == pytest.approx(0.003 * 0.6**2, rel=0.25)


def test_near_things_fatten():
    assert (measured(DepthSensor(fattening=2))[120] < 0.55).sum() == 84


def test_mixed_pixels_fly_between_the_surfaces_and_blur_alone_keeps_a_high_step():
    def flying(sensor):
        return (np.abs(measured(sensor)[120] - 0.55) < 0.04).sum()

    assert flying(DepthSensor(mixing=1)) >= 4
    assert flying(DepthSensor(blur=3, blur_reach=0.01)) == 0


def test_black_gives_no_reading_where_white_does():
    assert measured(DepthSensor(weakest=0.15)).all()
    assert (measured(DepthSensor(weakest=0.15), albedo=0)[BLOCK] == 0).mean() > 0.7


def test_depth_lies_beside_colour():
    middle = np.argwhere(np.abs(measured(DepthSensor(misregistration=3)) - 0.5) < 0.01).mean(axis=0)
    assert np.linalg.norm(middle - (119.5, 159.5)) == pytest.approx(3, abs=0.7)


@pytest.mark.parametrize("kind", SENSOR_RANGES)
def test_every_kind_of_sensor_still_shows_the_block(kind):
    depth = measured(DepthSensor.random(np.random.default_rng(1), kind))[BLOCK]
    assert (depth > 0).mean() > 0.8
    assert np.median(depth[depth > 0]) == pytest.approx(0.5, abs=0.005)
