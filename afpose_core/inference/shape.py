"""A body's mesh, made ready for rendering many times in a frame."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from afpose_core.comparison.agreement import DepthAgreement
from afpose_core.comparison.frame import DenseFrame, Level
from afpose_core.comparison.projection import Projection
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.render.simplify import simplified
from afpose_core.solving.rendering import Rendering

TRIANGLES = 5000
_LIGHT_MESHES: WeakKeyDictionary[Body, Mesh] = WeakKeyDictionary()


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


def light_mesh(body: Body) -> Mesh:
    """Return the body's mesh about its centre, with no colour and few triangles."""
    if body.mesh is None:
        raise ValueError(f"{body.name} has no mesh")
    if body not in _LIGHT_MESHES:
        light = simplified(replace(body.mesh, colours=None, texture=None), triangles=TRIANGLES)
        _LIGHT_MESHES[body] = replace(light, vertices=light.vertices - body.centre)
    return _LIGHT_MESHES[body]
