"""A body's mesh, made ready for rendering many times in a frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import DepthAgreement
from afpose_core.comparison.frame import DenseFrame, Level
from afpose_core.comparison.projection import Projection
from afpose_core.comparison.volume import Solid
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.render.simplify import simplified
from afpose_core.solving.rendering import Rendering

TRIANGLES, SURFACE_POINTS = 5000, 200


def once_for_each_body[Result](make: Callable[[Body], Result]) -> Callable[[Body], Result]:
    """Keep a function's results for as long as their bodies live."""
    results: WeakKeyDictionary[Body, Result] = WeakKeyDictionary()

    @wraps(make)
    def remembered(body: Body) -> Result:
        if body not in results:
            results[body] = make(body)
        return results[body]

    return remembered


def render(body: Body, centred: Pose, pixels: int) -> Rendering:
    """Render a body that has a mesh, in a square view that is aimed at it."""
    return Rendering.from_pose(light_mesh(body), centred, diameter=body.diameter, pixels=pixels)


def compared(
    frame: DenseFrame, body: Body, centred: Pose, level: Level | None = None
) -> DepthAgreement:
    """Draw a body that has a mesh into a frame, by default at the level that suits its size."""
    level = level or frame.level_for(float(centred.translation[2]), body.diameter)
    projection = Projection.from_pose(light_mesh(body), centred, level)
    return DepthAgreement(frame, projection, body.diameter)


@once_for_each_body
def light_mesh(body: Body) -> Mesh:
    """Return the body's mesh about its centre, with no colour and few triangles."""
    if body.mesh is None:
        raise ValueError(f"{body.name} has no mesh")
    light = simplified(replace(body.mesh, colours=None, texture=None), triangles=TRIANGLES)
    return replace(light, vertices=light.vertices - body.centre)


@once_for_each_body
def surface_points(body: Body) -> Array:
    """Return points (n, 3) all over the body, about its centre."""
    return light_mesh(body).sample_points(SURFACE_POINTS)


@once_for_each_body
def principal_axes(body: Body) -> Array:
    """Return the axes of the body's surface as columns (3, 3), the shortest first."""
    return np.asarray(np.linalg.eigh(np.cov(light_mesh(body).sample_points(1000).T))[1])


@once_for_each_body
def volume(body: Body) -> Solid:
    return Solid.from_mesh(light_mesh(body), body.diameter)
