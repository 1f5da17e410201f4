"""Compiling, before the node is ready, what its first frame would otherwise wait for."""

from contextlib import suppress

import numpy as np

from afpose_core.errors import ImageError
from afpose_core.geometry.cloud_images import PointCloud, cloud_image
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.tracking.warm_up import warm_up, warm_up_search_by_mesh
from afpose_ros.demo import MODEL
from afpose_ros.rvl import SIZE, decode_rvl


def warm_up_node(estimator: PoseEstimator, *, expects_depth: bool) -> None:
    """The search by mesh is slow to compile, and a trained model needs it only with depth."""
    if expects_depth or estimator.needs_depth:
        warm_up_search_by_mesh(estimator)
    # A model with no mesh cannot be shown its object, but the demo's runs the same compiled code.
    if not warm_up(estimator) and not estimator.needs_depth:
        warm_up(PoseEstimator.load(MODEL, runtime=Runtime(threads=1)))
    wall = np.random.default_rng(0).uniform((-0.1, -0.1, 1), (0.1, 0.1, 1), (1, 2000, 3))
    cloud_image(PointCloud(wall.astype(np.float32)))
    with suppress(ImageError):
        decode_rvl(SIZE.pack(64, 64) + bytes(4), "no image")
