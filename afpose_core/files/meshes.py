"""Mesh files. trimesh is slow to import, and publishing poses does not need it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import FileFormatError, SettingsError
from afpose_core.files.documents import reading
from afpose_core.files.images import write_image
from afpose_core.geometry import Mesh
from afpose_core.geometry.mesh import Texture

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
UNIT_CHOICES = f"{', '.join(METRES_PER_UNIT)}, or the metres in one unit as a number"
GLTF_SUFFIXES = (".glb", ".gltf")
MAX_MEGABYTES = 500
# The property of a PLY file's vertices that holds `Mesh.guessed`, as 0 or 1.
GUESSED_PROPERTY = "guessed"


def read_mesh(path: Path, *, units: str | None) -> Mesh:
    """Read a mesh and convert it to metres. glTF, DAE, 3MF and STEP files need no `units`.

    The vertices that triangles use are kept as they are, since ADD uses them.
    """
    from afpose_core.files.mesh_formats import load_surface

    if not path.is_file():
        raise FileFormatError(f"the mesh {path} does not exist")
    if (megabytes := path.stat().st_size / 1e6) > MAX_MEGABYTES:
        raise FileFormatError(
            f"the mesh {path} has {megabytes:.0f} MB, and afpose reads up to {MAX_MEGABYTES}: "
            "export it with fewer triangles"
        )
    loaded, stated = load_surface(path)
    vertices, faces = np.array(loaded.vertices), np.array(loaded.faces)
    if len(faces) == 0:
        raise FileFormatError(f"the mesh {path} has no surface")
    used, inverse = np.unique(faces, return_inverse=True)
    if used[0] < 0 or used[-1] >= len(vertices) or not np.isfinite(vertices[used]).all():
        raise FileFormatError(f"the mesh {path} is broken: a vertex is missing or not finite")
    with reading(path):
        colours, texture = _appearance(loaded.visual, used)
        guessed = _guessed(loaded, used)
    scaled = vertices[used] * _unit(path, units, stated)
    mesh = Mesh(scaled, inverse.reshape(faces.shape), colours, texture, guessed)
    if len(used) < 4 or not mesh.face_normals.any():
        raise FileFormatError(f"the mesh {path} has no surface")
    return mesh


def metres_per_unit(units: str) -> float:
    try:
        metres = METRES_PER_UNIT.get(units.lower()) or float(units)
    except ValueError:
        metres = math.nan
    if not 0 < metres < math.inf:
        raise SettingsError(f"--units must be {UNIT_CHOICES}, not {units!r}")
    return metres


def up_axis(path: Path) -> str:
    """Return the axis that points up by the convention of a mesh's format."""
    return "y" if path.suffix.lower() in GLTF_SUFFIXES else "z"


def _unit(path: Path, units: str | None, stated: float | None) -> float:
    """Return the metres in one of the file's units.

    A file that says metres may have been drawn in anything, and then scaled by its URDF.
    """
    if stated is not None and (units in (None, "m") or path.suffix.lower() in (".step", ".stp")):
        return stated
    if units is None:
        raise SettingsError(f"{path} needs --units: {UNIT_CHOICES}")
    given = metres_per_unit(units)
    if stated and stated != 1 and not math.isclose(stated, given, rel_tol=1e-4):
        raise SettingsError(
            f"{path} says that its unit is {stated * 1000:g} mm, not {units}: leave --units out"
        )
    return given


def _appearance(visual: Any, used: Array) -> tuple[Array | None, Texture | None]:
    """Return vertex colours and a texture. A single colour is a CAD program's, not the part's."""
    texture = None
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is None or visual.uv is None:
            return None, None
        texture = Texture(np.array(image.convert("RGB")), np.nan_to_num(visual.uv)[used])
        colours, palette = texture.sample(texture.coordinates), texture.image.reshape(-1, 3)
    else:
        colours = palette = np.array(visual.vertex_colors)[used, :3]
    return (colours, texture) if (palette != palette[0]).any() else (None, None)


def _guessed(loaded: Any, used: Array) -> Array | None:
    vertex = loaded.metadata.get("_ply_raw", {}).get("vertex", {})
    # trimesh splits the vertices along a texture's seams, and they then match the file's no more.
    if GUESSED_PROPERTY in vertex.get("properties", ()) and vertex["length"] == len(
        loaded.vertices
    ):
        return np.asarray(np.ravel(vertex["data"][GUESSED_PROPERTY])[used] != 0)
    return None


def write_mesh(path: Path, mesh: Mesh, *, units: str, with_texture: bool = False) -> None:
    """`with_texture` is for a PLY file: its texture goes beside it, and is named in its header."""
    import trimesh

    vertices = mesh.vertices / METRES_PER_UNIT[units]
    if with_texture and mesh.texture is not None:
        write_image(picture := path.with_suffix(".png"), mesh.texture.image)
        visual = trimesh.visual.TextureVisuals(uv=mesh.texture.coordinates)
        textured = trimesh.Trimesh(vertices, mesh.faces, visual=visual, process=False)
        comment = f"comment TextureFile {picture.name}\nelement".encode()
        path.write_bytes(textured.export(file_type="ply").replace(b"element", comment, 1))
        return
    surface = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=mesh.colours, process=False)
    if mesh.guessed is not None:
        surface.vertex_attributes[GUESSED_PROPERTY] = mesh.guessed.astype(np.uint8)
    surface.export(path)
