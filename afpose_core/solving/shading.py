"""Evidence from inside the outline: the mesh is rendered, lit as the image is, and compared.

Only the shape's shading is compared. A scan's colours are too blurred to add to that.
"""

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image, Mask, inverted
from afpose_core.solving.rendering import Rendering
from afpose_core.solving.solver import Linearised, Quadratic

# Detail between these blurs is compared, in pixels. Anything coarser is mostly cast shadows.
FINE_BLUR, COARSE_BLUR = 0.8, 4.0
# Pixels this near the outline or an occluder are mixed with what lies beyond.
RIM = np.ones((3, 3), np.uint8)
MIN_PIXELS = 100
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
    left, top, width, height = cv2.boundingRect(raster.mask.view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    inner = cv2.erode(raster.mask.view(np.uint8), RIM)[box].view(bool) & shown[box]
    if np.count_nonzero(inner) < MIN_PIXELS:
        return None
    covered, seen = np.ascontiguousarray(raster.mask[box]), np.ascontiguousarray(image[box])
    surface = raster.interpolate(rendering.mesh.corner_normals)
    terms, colours = _light_terms(surface, covered, inner, seen)
    ridge = RIDGE * len(terms) * np.eye(terms.shape[1])
    lit = terms @ (inverted(terms.T @ terms + ridge) @ (terms.T @ colours))
    layers = _layers(lit, colours, inner)
    fine, coarse = (
        cv2.GaussianBlur(layers, (2 * round(2.5 * x) + 1,) * 2, x, borderType=cv2.BORDER_CONSTANT)
        for x in (FINE_BLUR, COARSE_BLUR)
    )
    lens = view.camera.fx, view.camera.cx - left, view.camera.cy - top
    depth = np.ascontiguousarray(raster.depth[box])
    points, normals, residuals = _planes(_detail(fine, coarse), inner, depth, *lens)
    if not len(points):
        return None
    squares = np.einsum("pc,pc->p", residuals, residuals)
    # The median of three squared standard normals is 2.4.
    variance = np.median(squares) / 2.4 + LEAST_VARIANCE
    weights = 1 / (CORRELATED_PIXELS * (variance + squares / OUTLIER**2))
    quadratic = Quadratic.from_planes(
        np.repeat(points @ view.camera_from_view.T - pose.translation, 3, axis=0),
        normals.reshape(-1, 3) @ view.camera_from_view.T,
        residuals.ravel(),
        np.repeat(weights, 3),
    )
    return Linearised(pose, quadratic)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _light_terms(normals: Array, covered: Mask, inner: Mask, image: Image) -> tuple[Array, Array]:
    """Return each inner pixel's terms (n, 9) and colour (n, 3), from the covered ones' normals.

    Distant light on a matt surface of one colour is close to a quadratic in its normal.
    """
    count = np.count_nonzero(inner)
    terms, colours, source, target = np.empty((count, 9)), np.empty((count, 3)), 0, 0
    for row, column in np.ndindex(inner.shape):
        if inner[row, column]:
            x, y, z = normals[source, 0], normals[source, 1], normals[source, 2]
            products = x, y, z, x * y, x * z, y * z, x * x - y * y, z * z
            terms[target, 0] = 1
            for term in range(8):
                terms[target, term + 1] = products[term]
            for channel in range(3):
                colours[target, channel] = image[row, column, channel]
            target += 1
        source += int(covered[row, column])
    return terms, colours


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _layers(expected: Array, found: Array, inner: Mask) -> Array:
    """Return an image of the inner pixels' two colours (n, 3), and then their mask."""
    layers, index = np.zeros((*inner.shape, 7), np.float32), 0
    for row, column in np.ndindex(inner.shape):
        if inner[row, column]:
            for channel in range(3):
                layers[row, column, channel] = expected[index, channel]
                layers[row, column, channel + 3] = found[index, channel]
            layers[row, column, 6], index = 1, index + 1
    return layers


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _detail(fine: Array, coarse: Array) -> Array:
    """Return what lies between two blurs of `_layers`, with nothing from outside their mask."""
    detail = np.empty((*fine.shape[:2], 6), np.float32)
    for row, column in np.ndindex(fine.shape[:2]):
        by_fine, by_coarse = 1 / (fine[row, column, 6] + 1e-6), 1 / (coarse[row, column, 6] + 1e-6)
        for layer in range(6):
            detail[row, column, layer] = (
                fine[row, column, layer] * by_fine - coarse[row, column, layer] * by_coarse
            )
    return detail


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _planes(
    detail: Array, inner: Mask, depth: Array, focal: float, cx: float, cy: float
) -> tuple[Array, Array, Array]:
    """Return every other inner pixel's point, and each channel's gradient and residual there.

    A gradient is how the level changes as the point moves, along the axes of the view.
    """
    size, count = np.count_nonzero(inner), 0
    points, normals, residuals = np.empty((size, 3)), np.empty((size, 3, 3)), np.empty((size, 3))
    for row in range(1, inner.shape[0] - 1):
        for column in range(1 + row % 2, inner.shape[1] - 1, 2):
            if not inner[row, column]:
                continue
            x, y, z = (column - cx) / focal, (row - cy) / focal, float(depth[row, column])
            points[count, 0], points[count, 1], points[count, 2] = x * z, y * z, z
            for c in range(3):
                across = down = 0.0
                for i in range(-1, 2):
                    share = (2 - abs(i)) / 8 * focal / z
                    v, u = row + i, column + i
                    across += share * (detail[v, column + 1, c] - detail[v, column - 1, c])
                    down += share * (detail[row + 1, u, c] - detail[row - 1, u, c])
                normals[count, c, 0], normals[count, c, 1] = across, down
                normals[count, c, 2] = -across * x - down * y
                residuals[count, c] = detail[row, column, c + 3] - detail[row, column, c]
            count += 1
    return points[:count], normals[:count], residuals[:count]
