"""Markerless 6-DoF object pose from one RGB camera. This library never imports ROS."""

import importlib
from typing import TYPE_CHECKING, Any

from afpose_core.compiling import ensure_numba_cache

if TYPE_CHECKING:
    from afpose_core.geometry import Camera, Pose
    from afpose_core.inference.estimator import PoseEstimator
    from afpose_core.tracking.tracker import Tracker

__all__ = ["Camera", "Pose", "PoseEstimator", "Tracker"]
_HOMES = {
    "Camera": "geometry",
    "Pose": "geometry",
    "PoseEstimator": "inference.estimator",
    "Tracker": "tracking.tracker",
}

ensure_numba_cache()


def __getattr__(name: str) -> Any:
    """Import these only when asked, so that a part of the library loads no more than it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
