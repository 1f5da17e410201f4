"""A body's mesh, made ready for rendering many times in a frame."""

from weakref import WeakKeyDictionary

from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.render.simplify import simplified
from afpose_core.solving.rendering import Rendering

TRIANGLES = 5000
_LIGHT_MESHES: WeakKeyDictionary[Body, Mesh] = WeakKeyDictionary()


def render(body: Body, centred: Pose, pixels: int) -> Rendering:
    """Render a body that has a mesh, in a square view that is aimed at it."""
    return Rendering.from_pose(light_mesh(body), centred, diameter=body.diameter, pixels=pixels)


def light_mesh(body: Body) -> Mesh:
    """Return the body's mesh about its centre, with no colour and few triangles."""
    if body.mesh is None:
        raise ValueError(f"{body.name} has no mesh")
    if body not in _LIGHT_MESHES:
        light = simplified(Mesh(body.mesh.vertices, body.mesh.faces), triangles=TRIANGLES)
        _LIGHT_MESHES[body] = Mesh(light.vertices - body.centre, light.faces)
    return _LIGHT_MESHES[body]
