"""The distances to train a user's part for."""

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
