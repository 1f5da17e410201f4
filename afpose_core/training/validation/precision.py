"""Checking that a model gives the same poses in bfloat16, on a CPU that need not have it."""

from collections.abc import Iterable

import numpy as np

from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import RoundedRuntime, Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation

MIN_POSES = 10
# Nine poses in ten must move by less than this: as a share of the distance, and in radians.
MAX_TRANSLATION, MAX_ROTATION, SHARE = 0.005, np.radians(1), 0.9


def survives_bfloat16(model: SavedModel, observations: Iterable[Observation]) -> bool:
    """Compare the networks' own best poses, with no mesh to correct them."""
    meshes = dict.fromkeys(model.manifest.names)
    exact, rounded = (
        PoseEstimator(model, runtime=runtime, meshes=meshes)
        for runtime in (Runtime(precision="float32"), RoundedRuntime())
    )
    agreements = []
    for observation in observations:
        for wanted in exact.detect(observation)[:1]:
            limits = MAX_TRANSLATION * np.linalg.norm(wanted.pose.translation), MAX_ROTATION
            changes = (
                one.nearest_equivalent(rounded.body(one.object), wanted.pose).pose.log_from(
                    wanted.pose
                )
                for one in rounded.detect(observation)[:3]
            )
            sizes = (np.linalg.norm(change.reshape(2, 3), axis=1) for change in changes)
            agreements.append(any((size < limits).all() for size in sizes))
    return len(agreements) >= MIN_POSES and bool(np.mean(agreements) >= SHARE)
