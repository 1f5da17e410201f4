"""Whether the camera's poses fit the images of a stationary object.

Wrong camera poses can move a triangulated position far and still leave the lines of sight nearly
consistent. They show against the pose that each image gives by itself. One image's distance is too
noisy to judge by, so the usual faults are fitted to the residuals of all the views together.
"""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.solving.covariances import rotation_adjoint

# The most that the fitted faults may change a view's pose: in diameters, and in radians.
MAX_BIAS, MAX_BIAS_ANGLE = 0.05, np.radians(5)
# In diameters: the largest residual across a view's line of sight, where an image is precise.
MAX_RESIDUAL_ACROSS = 0.04


def consistent_views(
    residuals: Array,
    covariances: Array,
    centres: Array,
    camera_rotations: Array,
    *,
    diameter: float,
) -> Array:
    """Tell which views, in the order of time, confirm the pose that was fused from them.

    `residuals` (n, 6) are each view's own pose less the fused one, and `centres` (n, 3) its own
    position, both in its camera's frame. `camera_rotations` (n, 3, 3) are `fixed_from_camera`.
    """
    faults = _fault_jacobians(centres, camera_rotations)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    design, targets = whitening @ faults, whitening @ residuals[..., None]
    bias = (
        faults
        @ np.linalg.lstsq(design.reshape(-1, design.shape[-1]), targets.ravel(), rcond=1e-6)[0]
    )
    rays = centres / np.linalg.norm(centres, axis=1, keepdims=True)
    return np.asarray(
        (np.linalg.norm(np.cross(residuals[:, :3], rays), axis=1) < MAX_RESIDUAL_ACROSS * diameter)
        & (np.linalg.norm(bias[:, :3], axis=1) < MAX_BIAS * diameter)
        & (np.linalg.norm(bias[:, 3:], axis=1) < MAX_BIAS_ANGLE)
    )


def _fault_jacobians(centres: Array, camera_rotations: Array) -> Array:
    """Return how each view's pose changes (n, 6, 19) with the faults that camera poses have.

    They are an offset in the fixed frame, a steady drift of it, a wrong hand-eye calibration, and a
    wrong scale, as from a board that was printed too small.
    """
    jacobians = []
    times = np.linspace(-1, 1, len(centres))
    for time, centre, rotation in zip(times, centres, camera_rotations, strict=True):
        offset, hand_eye = rotation_adjoint(rotation.T), np.eye(6)
        hand_eye[:3, 3:] = np.cross(centre, np.eye(3))
        jacobians.append(np.column_stack([offset, time * offset, hand_eye, np.pad(centre, (0, 3))]))
    return np.array(jacobians)
