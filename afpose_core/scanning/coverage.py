"""How much of a scan was seen, and from where to film the rest."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.named_views import ABOVE, HEIGHTS, SIDES
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.rasteriser import rasterise

CAMERA = Camera(400, 400, 59.5, 59.5, (120, 120))
# A view is worth filming if this share of what it would show is new.
MIN_NEW_SHARE = 0.08
MAX_SUGGESTIONS = 3


def seen_share(mesh: Mesh) -> float:
    """Return the share of the area that is not guessed. The underside counts as area."""
    return float(np.average(~mesh.guessed_faces, weights=np.linalg.norm(mesh.face_normals, axis=1)))


def looking_at(mesh: Mesh, azimuth: float, elevation: float) -> Pose:
    """Return the pose in which a mesh spans a little over a quarter of the focal length.

    The camera's `azimuth` is anticlockwise from x.
    """
    rotation = orbit_rotation(-azimuth - np.pi / 2, elevation)
    return Pose(rotation, np.array([0, 0, 3.7 * mesh.diameter]) - rotation @ mesh.centre)


def azimuth_of(eye: Array) -> float:
    return float(np.arctan2(eye[1], eye[0]))


def missing_views(mesh: Mesh, first_eye: Array) -> list[str]:
    """Name the views that would show most of the guessed surface, the best first.

    The front is the side that faces the point `first_eye`.
    """
    poses = {ABOVE: looking_at(mesh, 0, np.pi / 2)}
    for side, azimuth in SIDES.items():
        for height, elevation in HEIGHTS.items():
            poses[f"{side}, {height}"] = looking_at(
                mesh, azimuth_of(first_eye) + azimuth, elevation
            )
    normals = mesh.face_normals / (np.linalg.norm(mesh.face_normals, axis=1)[:, None] + 1e-30)
    shown = {name: rasterise(mesh, pose, CAMERA).faces for name, pose in poses.items()}
    facing = {name: normals @ pose.rotation[2] < -0.3 for name, pose in poses.items()}
    unseen, names = mesh.guessed_faces, list[str]()
    while len(names) < MAX_SUGGESTIONS:
        gains = {name: (unseen & facing[name])[faces].sum() for name, faces in shown.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= MIN_NEW_SHARE * max(map(len, shown.values())):
            break
        unseen, names = unseen & ~facing[best], [*names, best]
    return names
