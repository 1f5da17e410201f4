"""Evidence from inside the outline: the mesh is rendered, lit as the image is, and compared.

Only the shape's shading is compared. A scan's colours are too blurred to add to that.
"""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.solving.rendering import Rendering
from afpose_core.solving.solver import Linearised, Quadratic

# Detail between these blurs is compared, in pixels. Anything coarser is mostly cast shadows.
FINE_BLUR, COARSE_BLUR = 0.8, 4.0
# Pixels this near the outline or an occluder are mixed with what lies beyond.
RIM = np.ones((3, 3), np.uint8)
MIN_PIXELS = 50
# This only keeps the light solvable on a flat face. Any more would bias the pose.
RIDGE = 1e-6
# Every other pixel is used. Neighbours still share their errors, so this many count as one.
CORRELATED_PIXELS = 4.0
# A pixel that differs by this many standard deviations counts half.
OUTLIER = 3.0
# The variance of a level that is rounded and compressed.
LEAST_VARIANCE = 0.5


def compare_shading(rendering: Rendering, image: Image, shown: Mask) -> Linearised | None:
    """Compare a rendering with the `image` of its view, at the pixels that are `shown`.

    The result holds within a pixel or two of the rendering's pose.
    """
    raster, view, pose = rendering.raster, rendering.view, rendering.pose
    inner = cv2.erode(raster.mask.view(np.uint8), RIM).view(bool) & shown
    used = inner & (np.indices(inner.shape).sum(axis=0) % 2 == 0)
    if used.sum() < MIN_PIXELS:
        return None
    lit = np.zeros(image.shape, np.float32)
    lit[raster.mask] = _relit(rendering, image[raster.mask], used[raster.mask])
    expected, found = _detail(lit, inner), _detail(image, inner)
    residuals = (found - expected)[used]
    squares = np.einsum("pc,pc->p", residuals, residuals)
    # The median of three squared standard normals is 2.4.
    variance = np.median(squares) / 2.4 + LEAST_VARIANCE
    weights = 1 / (CORRELATED_PIXELS * (variance + squares / OUTLIER**2))
    points = raster.points(view.camera)[used[raster.mask]]
    # How each level changes as its point moves, along the axes of the view.
    slopes = np.dstack([cv2.Sobel(expected, -1, x, 1 - x, scale=1 / 8)[used] for x in (1, 0)])
    inwards = -np.einsum("pck,pk->pc", slopes, points[:, :2] / points[:, 2:])
    normals = np.dstack([slopes, inwards]) * (view.camera.fx / points[:, 2, None, None])
    quadratic = Quadratic.from_planes(
        np.repeat(points @ view.camera_from_view.T - pose.translation, 3, axis=0),
        normals.reshape(-1, 3) @ view.camera_from_view.T,
        residuals.ravel().astype(float),
        np.repeat(weights, 3).astype(float),
    )
    return Linearised(pose, quadratic)


def _relit(rendering: Rendering, seen: Array, used: Mask) -> Array:
    """Return each covered pixel's colour, under the light that best explains the `used` ones.

    Distant light on a matt surface of one colour is close to a quadratic in its normal.
    """
    x, y, z = rendering.raster.interpolate(rendering.mesh.corner_normals).T
    terms = np.column_stack([np.ones_like(x), x, y, z, x * y, x * z, y * z, x * x - y * y, z * z])
    known = terms[used].astype(float)
    ridge = RIDGE * len(known) * np.eye(terms.shape[1])
    return np.asarray(terms @ np.linalg.solve(known.T @ known + ridge, known.T @ seen[used]))


def _detail(image: Array, mask: Mask) -> Array:
    """Return the detail between the two blurs, with nothing from outside a mask."""
    weights = mask.astype(np.float32)
    weighted, blurred = np.dstack([image * weights[..., None], weights]), []
    for sigma in (FINE_BLUR, COARSE_BLUR):
        sums = cv2.GaussianBlur(weighted, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
        blurred.append(sums[..., :3] / (sums[..., 3:] + 1e-6))
    return np.asarray(blurred[0] - blurred[1])
