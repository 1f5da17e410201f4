"""The meshes and the pixels that a search by mesh can leave out, when not everything is wanted."""

from collections.abc import Collection

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.frame import Level
from afpose_core.geometry.body import Body
from afpose_core.inference.picking import Picking
from afpose_core.inference.shape import light_mesh, once_for_each_body, principal_axes
from afpose_core.matching.pyramid import filled_depth, resized_depth

# Two parts could be taken for each other if two of their three extents agree within this factor.
SIMILAR_EXTENTS = 1.25
# The region is tested at one pixel in this many, each way.
STRIDE = 4


def sought_bodies(bodies: Collection[Body], picking: Picking) -> list[Body]:
    """Return the wanted bodies and any like them, whose instances would else get a wrong name."""
    wanted = [body for body in bodies if picking.names(body)]
    return [one for one in bodies if one in wanted or any(_are_similar(one, x) for x in wanted)]


def pixels_out_of_reach(level: Level, body: Body, picking: Picking) -> Mask:
    """Return the pixels that no instance whose centre is in the region can explain."""
    if picking.region is None:
        return np.zeros(level.depth.shape, bool)
    camera = level.camera.resized(_reduced(*level.camera.known_size))
    rays = camera.unproject(camera.pixel_grid())
    points = rays * (filled_depth(resized_depth(level.depth, camera))[0] / rays[..., 2])[..., None]
    radius = np.linalg.norm(light_mesh(body).vertices, axis=1).max()
    is_far = picking.region.distances(points) > radius
    return resized_depth(is_far.view(np.uint8), level.camera).view(bool)


def _reduced(width: int, height: int) -> tuple[int, int]:
    return max(1, width // STRIDE), max(1, height // STRIDE)


def _are_similar(first: Body, second: Body) -> bool:
    ratios = _extents(first) / _extents(second)
    return bool((np.maximum(ratios, 1 / ratios) < SIMILAR_EXTENTS).sum() >= 2)


@once_for_each_body
def _extents(body: Body) -> Array:
    """Return a mesh's sizes along its principal axes, the smallest first."""
    places = light_mesh(body).vertices @ principal_axes(body)
    return np.sort(np.ptp(places, axis=0)).clip(0.01 * body.diameter)
