"""The steps of a scan, from a recording to a mesh."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ScanError
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.hardware import single_threaded_helpers
from afpose_core.progress import progress_bar
from afpose_core.scanning.coverage import missing_views, seen_share
from afpose_core.scanning.keyframes import PosedFrame, distance_from
from afpose_core.scanning.motion import FrameReader, LeftOut, follow_camera
from afpose_core.scanning.reconstruction import reconstruct
from afpose_core.scanning.surface import closed_surface, painted
from afpose_core.scanning.survey import survey

# Something smaller may be one of the false bumps that depth has beside an outline.
MIN_OBJECT_PIXELS = 32


@dataclass(frozen=True, eq=False)
class Scan:
    """A closed mesh with z up, x along its length, and the origin in the middle of its base.

    `poses` has `camera_from_object` for each frame that was fused, by its number. Of the
    recording's other `frames`, those that are not `left_out` only repeated a view.
    """

    mesh: Mesh
    poses: dict[int, Pose]
    frames: int
    left_out: Counter[LeftOut]

    @property
    def size(self) -> Array:
        """Length, width and height."""
        return np.asarray(np.ptp(self.mesh.bounds, axis=0))

    @property
    def seen_share(self) -> float:
        return seen_share(self.mesh)

    @property
    def first_eye(self) -> Array:
        return self.poses[min(self.poses)].inverse().translation

    @property
    def missing_views(self) -> list[str]:
        return missing_views(self.mesh, self.first_eye)


def scan_object(
    reader: FrameReader, total: int, *, is_placed: bool, at: tuple[float, float] | None = None
) -> Scan:
    """Scan the object at the first frame's pixel `at`, or else the one that the camera looks at.

    If `is_placed`, the camera's motion is each frame's `fixed_from_camera`. `total` is about how
    many frames there are. `reader` is called several times.
    """
    with single_threaded_helpers():
        trajectory = follow_camera(reader, total, is_placed=is_placed, at=at)
        with progress_bar("surface", total=3, unit=None) as bar:
            layout = survey(trajectory)
            bar.update()
            built = reconstruct(reader, layout)
            bar.update()
            mesh = closed_surface(built.volume, built.segment)
            _check_size(mesh, built.frames)
            mesh = painted(mesh, built.frames, tolerance=0.6 * built.volume.truncation)
            bar.update()
    place = _object_from_table(mesh)
    left_out = trajectory.left_out.copy()
    left_out["misfit"] = built.misfits
    return Scan(
        replace(mesh, vertices=place.apply(mesh.vertices)),
        {frame.number: (place @ frame.pose).inverse() for frame in built.frames},
        trajectory.total,
        left_out,
    )


def _check_size(mesh: Mesh, frames: list[PosedFrame]) -> None:
    pixels = mesh.diameter * frames[0].map.camera.fx / distance_from(mesh.centre, frames)
    if pixels < MIN_OBJECT_PIXELS:
        raise ScanError(
            f"what was found is only {pixels:.0f} pixels across, and a scan needs "
            f"{MIN_OBJECT_PIXELS}: film the object from nearer, or name a pixel of it with --at"
        )


def _object_from_table(mesh: Mesh) -> Pose:
    """Return the frame in which the walls are most nearly square to the axes, and x is longest."""
    x, y, _ = (normals := mesh.face_normals[~mesh.guessed_faces]).T
    # At four times its azimuth, a wall points the same way as those at right angles to it.
    votes = (x + 1j * y) ** 4 / (np.linalg.norm(normals, axis=1) ** 3 + 1e-60)
    rotation = rotation_about_z(-np.angle(votes.sum()) / 4)
    length, width, _ = np.ptp(mesh.vertices @ rotation.T, axis=0)
    rotation = rotation_about_z(np.pi / 2 * (width > length)) @ rotation
    low, high = replace(mesh, vertices=mesh.vertices @ rotation.T).bounds
    return Pose(rotation, -np.append((low[:2] + high[:2]) / 2, low[2]))
