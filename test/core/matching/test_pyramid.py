import numpy as np
import pytest

from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera
from afpose_core.matching import FramePyramid
from afpose_core.observation import Observation
from afpose_core.steps import finished

CAMERA = Camera(300, 300, 159.5, 119.5, (320, 240))
BLANK = np.zeros((240, 320, 3), np.uint8)


@pytest.mark.parametrize("noise", [0.0002, 0.003])
def test_noise_is_measured_on_a_slope_among_clutter(noise):
    rng = np.random.default_rng(0)
    depth = 1 / np.linspace(1.8, 2.2, 240)[:, None].repeat(320, axis=1)
    depth[80:160, 80:240] -= rng.uniform(0.05, 0.1, (16, 32)).repeat(5, axis=0).repeat(5, axis=1)
    depth = (depth + rng.normal(0, noise, depth.shape)) * (rng.random(depth.shape) > 0.05)
    frame = finished(FramePyramid.from_pinhole(BLANK, CAMERA, depth))
    assert frame.noise_at(np.array([0.43, 0.52])) == pytest.approx(noise, rel=0.3)


def test_a_step_is_an_edge_that_points_to_the_far_side_and_a_slope_is_none():
    depth = 1 / np.linspace(1.2, 2.2, 240)[:, None].repeat(320, axis=1)
    depth[:, 200:] += 0.02
    frame = finished(FramePyramid.from_pinhole(BLANK, CAMERA, depth))
    edges = frame.edges[: 240 * 320].reshape(240, 320, 4)
    rows, columns = np.nonzero(edges[..., 1])
    assert set(columns) <= {199, 200}
    assert len(rows) > 220
    assert np.abs(edges[rows, columns, 0].view(np.int8)).max() < 16
    assert not frame.has_image_edges


def test_a_frame_without_depth_is_refused():
    with pytest.raises(NoDepthError, match="needs depth"):
        finished(FramePyramid.from_observation(Observation.from_image(BLANK, CAMERA)))
