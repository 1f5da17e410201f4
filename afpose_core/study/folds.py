"""Dividing frames into training and test sets."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans2

from afpose_core.arrays import Array
from afpose_core.datasets import Frame
from afpose_core.errors import SettingsError


def viewpoint(frame: Frame) -> Array:
    """Return the direction from the frame's first object to the camera, in the object's frame."""
    eye = frame.instances[0].pose.inverse().translation
    return np.asarray(eye / np.linalg.norm(eye))


def stratified_folds(directions: Sequence[Array], folds: int, *, seed: int) -> Array:
    """Return each frame's fold, so that every fold has its share of each group of viewpoints."""
    if len(directions) < 2 * folds:
        raise SettingsError(f"{len(directions)} frames are too few for {folds} folds")
    count = int(np.clip(len(directions) // (4 * folds), 1, 16))
    strata = kmeans2(np.array(directions), count, minit="++", seed=seed)[1]
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    return np.argsort(order) % folds
