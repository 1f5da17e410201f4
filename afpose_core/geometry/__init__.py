"""Poses, cameras and meshes, in metres and radians."""

from afpose_core.geometry.camera import Camera
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.symmetry import Symmetries

__all__ = ["Camera", "Mesh", "Pose", "Symmetries"]
