"""Mesh files. trimesh is slow to import, and publishing poses does not need it."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import FileFormatError
from afpose_core.files.documents import reading
from afpose_core.geometry import Mesh
from afpose_core.geometry.mesh import Texture

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
MAX_MEGABYTES = 500


def read_mesh(path: Path, *, units: str) -> Mesh:
    """Read a mesh and convert it to metres. Vertices are kept as they are, since ADD uses them."""
    import trimesh

    if not path.is_file():
        raise FileFormatError(f"the mesh {path} does not exist")
    if (megabytes := path.stat().st_size / 1e6) > MAX_MEGABYTES:
        raise FileFormatError(
            f"the mesh {path} has {megabytes:.0f} MB, and afpose reads up to {MAX_MEGABYTES}: "
            "export it with fewer triangles"
        )
    try:
        with reading(path):
            loaded = trimesh.load_mesh(path, process=False)
    except NotImplementedError as error:
        raise FileFormatError(f"{path} is not a PLY, OBJ, STL or GLB mesh") from error
    except (UnboundLocalError, struct.error) as error:
        raise FileFormatError(f"the mesh {path} is damaged") from error
    vertices, faces = np.array(loaded.vertices), np.array(loaded.faces)
    if len(faces) == 0 or len(vertices) < 4:
        raise FileFormatError(f"the mesh {path} has no surface")
    if not np.isfinite(vertices).all() or faces.min() < 0 or faces.max() >= len(vertices):
        raise FileFormatError(f"the mesh {path} is broken: a vertex is missing or not finite")
    return Mesh(vertices * METRES_PER_UNIT[units], faces, *_appearance(loaded.visual))


def _appearance(visual: Any) -> tuple[Array | None, Texture | None]:
    """Return vertex colours and a texture. A single colour is a CAD program's, not the part's."""
    texture = None
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is None or visual.uv is None:
            return None, None
        texture = Texture(np.array(image.convert("RGB")), np.array(visual.uv))
        colours, palette = texture.sample(texture.coordinates), texture.image.reshape(-1, 3)
    else:
        colours = palette = np.array(visual.vertex_colors)[:, :3]
    return (colours, texture) if (palette != palette[0]).any() else (None, None)


def write_mesh(path: Path, mesh: Mesh, *, units: str) -> None:
    import trimesh

    vertices = mesh.vertices / METRES_PER_UNIT[units]
    trimesh.Trimesh(vertices, mesh.faces, vertex_colors=mesh.colours, process=False).export(path)
