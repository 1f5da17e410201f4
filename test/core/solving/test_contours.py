import cv2
import numpy as np

from afpose_core.geometry import Camera, Pose
from afpose_core.observation import Observation
from afpose_core.solving.contours import Contours

CAMERA = Camera(500, 500, 99.5, 99.5, (200, 200))


def test_the_far_edge_of_a_neighbour_is_not_taken_for_the_outline():
    x, y = np.moveaxis(CAMERA.pixel_grid() - 99.5, 2, 0)
    image = np.full((200, 200, 3), 110, np.uint8)
    image[(np.hypot(x, y) < 44) & (x > 38)] = 140, 20, 20
    image[np.hypot(x, y) < 40] = 165, 95, 90
    seen = Observation(cv2.GaussianBlur(image, (0, 0), 0.6), CAMERA)
    angles = np.radians(np.arange(0, 360, 3))
    outward = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    pose = Pose(np.eye(3), np.array([0, 0, 1.0]))
    found = Contours.from_outline(seen, pose, pose.apply(0.08 * outward), outward, diameter=0.16)
    beside = np.cos(angles) > 0.99
    own, foreign = (found.likelihoods * (np.abs(found.edges - at) < 1) for at in (0, 4))
    assert (own.sum(axis=1) > 1).all()
    assert (foreign[beside].sum(axis=1) < 0.2 * own[beside].sum(axis=1)).all()
