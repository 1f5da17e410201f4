"""The distances to train a user's part for, and a line that describes it."""

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.geometry import Camera

# By default the object spans this much of the image's longer side.
DEFAULT_SPANS = (0.45, 0.12)
MIN_SPAN = 0.04


def distance_range(
    part: KnownObject, camera: Camera, wanted: tuple[float, float] | None
) -> tuple[float, float]:
    """Check the distances that a user wants, or choose them from the object's size."""
    filling = camera.fx * part.diameter / max(camera.known_size)
    if wanted is None:
        near, far = (max(filling / span, part.diameter) for span in DEFAULT_SPANS)
        return near, max(far, 2 * near)
    if wanted[0] < 0.8 * part.diameter or wanted[1] > filling / MIN_SPAN:
        raise SettingsError(
            f"this camera can see {part.name} whole and large enough "
            f"from {0.8 * part.diameter:.2f} "
            f"to {filling / MIN_SPAN:.2f} m, not from {wanted[0]:g} to {wanted[1]:g} m: "
            "check --distance, which is in metres, and --units"
        )
    return wanted


def describe_part(part: KnownObject, distance: tuple[float, float]) -> str:
    sides = " x ".join(f"{side * 1000:.1f}" for side in np.ptp(part.mesh.bounds, axis=0))
    kinds = [f"any turn about {axis.round(2).tolist()}" for axis, _ in part.symmetries.continuous]
    if part.symmetries.discrete:
        kinds.append(f"{len(part.symmetries.discrete) + 1} poses look alike")
    return (
        f"{part.name}: {sides} mm, {part.diameter * 1000:.1f} mm across, "
        f"{len(part.mesh.faces)} triangles, "
        f"{'any colour' if part.mesh.colours is None else 'in its own colours'}, "
        f"symmetry: {', '.join(kinds) or 'none'}, "
        f"seen from {distance[0]:.2f} to {distance[1]:.2f} m"
    )
