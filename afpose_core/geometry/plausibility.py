"""Whether intrinsics can belong to an image.

A whole image has its principal point near its middle. A crop may have it anywhere, so an off-centre
one is refused only where a particular mistake would have put it.
"""

import math
from itertools import permutations

from afpose_core.arrays import Size

# As shares of the image's side. A whole image's principal point is usually within NEAR of its
# middle, and never as far from it as OFF_CENTRE.
NEAR, OFF_CENTRE = 0.025, 0.08
SQUARE_PIXELS = 0.03
# A field of view under this may be a crop's, since cropping narrows it.
ORDINARY_VIEW = math.radians(45)
WIDEST_PINHOLE_VIEW = math.radians(160)
WHOLE_FACTORS = (1 / 4, 1 / 3, 1 / 2, 2, 3, 4)
USUAL_SIZES = (
    (320, 180), (320, 240), (416, 416), (424, 240), (480, 270), (512, 512), (640, 360), (640, 400),
    (640, 480), (640, 640), (672, 376), (720, 480), (720, 540), (752, 480), (800, 600), (848, 480),
    (960, 540), (960, 600), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024),
    (1440, 1080), (1600, 1200), (1920, 1080), (1920, 1200), (2048, 1536), (2208, 1242),
    (2448, 2048), (2560, 1440), (2592, 1944), (3840, 2160), (4096, 3072),
)  # fmt: skip


def misfit(numbers: tuple[float, float, float, float], size: Size, *, pinhole: bool) -> str | None:
    """Return why fx, fy, cx and cy cannot be those of an image, if they cannot."""
    fx, fy, cx, cy = numbers
    centred = max(abs((cx + 0.5) / size[0] - 0.5), abs((cy + 0.5) / size[1] - 0.5)) < OFF_CENTRE
    if not (centred and _are_square(fx, fy)):
        for order in permutations(numbers):
            x, y = order[2:]
            if _are_square(*order[:2]) and _is_middle(x, y, size, tolerance=1.6 * NEAR):
                meant = ",".join(f"{value:g}" for value in order)
                return f"they are in the wrong order, as fx,fy,cx,cy would be about {meant}"
    if 0 <= cx <= 1 and 0 <= cy <= 1:
        return "the principal point must be in pixels, from the top left corner"
    if pinhole and _view(fx, size[0]) > WIDEST_PINHOLE_VIEW:
        return "the focal length must be in pixels, not millimetres"
    if not centred and (other := _made_for(fx, cx, cy, size)):
        return (
            f"they were made for another size, about {other[0]} x {other[1]}. Calibrate at this "
            "resolution, or scale them. If the image is a crop, give the whole image's "
            "calibration with a `roi`"
        )
    return None


def _made_for(fx: float, cx: float, cy: float, size: Size) -> Size | None:
    width, height = size
    others = [(round(width * factor), round(height * factor)) for factor in WHOLE_FACTORS]
    others += [(w, h) for w, h in USUAL_SIZES if w > width and abs(h * width / w - height) < 1]
    if size in USUAL_SIZES or size[::-1] in USUAL_SIZES:
        scale = (cx + cy + 1) / (width + height) * 2
        likely = [*USUAL_SIZES, (round(width * scale), round(height * scale))]
        others += [other for other in likely if _view(fx, other[0]) > ORDINARY_VIEW]
    return next((other for other in others if _is_middle(cx, cy, other, tolerance=NEAR)), None)


def _is_middle(cx: float, cy: float, size: Size, *, tolerance: float) -> bool:
    return max(abs(cx + 0.5 - size[0] / 2), abs(cy + 0.5 - size[1] / 2)) < tolerance * max(size)


def _are_square(fx: float, fy: float) -> bool:
    return abs(fx - fy) < SQUARE_PIXELS * fx


def _view(focal: float, side: int) -> float:
    return 2 * math.atan(side / 2 / focal)
