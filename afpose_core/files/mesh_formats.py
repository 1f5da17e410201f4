"""Loading a mesh file and those that it names. trimesh is slow to import, so this is too."""

import codecs
import importlib.util
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import PIL.Image
import trimesh

from afpose_core.errors import FileFormatError
from afpose_core.files.documents import reading
from afpose_core.files.images import encode_png

FORMATS = ("ply", "obj", "stl", "glb", "gltf", "off", "dae", "3mf", "step", "stp")
STEP_FORMATS = ("step", "stp")
# Curved faces become triangles whose normals differ by at most this many radians.
STEP_OPTIONS = {"tol_angular": 0.2, "tol_linear": 0.01, "tol_relative": True}
STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50


def load_surface(path: Path) -> tuple[Any, float | None]:
    """Return all of a file's triangles as one `Trimesh`, and its unit in metres if it states one.

    As in RViz and MoveIt, a DAE's up axis does not rotate the mesh.
    """
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise FileFormatError(f"{path} is not a PLY, OBJ, STL, GLB, DAE, 3MF or STEP mesh")
    if kind in STEP_FORMATS and not importlib.util.find_spec("cascadio"):
        raise FileFormatError(
            f"reading {path} needs afpose's `step` extra: pip install cascadio, or export it as STL"
        )
    with reading(path):
        data = _trimmed(path.read_bytes(), kind)
    companions, options = _Companions(path), STEP_OPTIONS if kind in STEP_FORMATS else {}
    try:
        with _silenced() if kind in STEP_FORMATS else nullcontext():
            scene = trimesh.load_scene(
                io.BytesIO(data), kind, resolver=companions, process=False, **options
            )
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        surface = trimesh.util.concatenate(parts) if parts else trimesh.Trimesh()
        unit = _stated_unit(parts, kind)
    # Its many parsers raise anything at all.
    except Exception as error:
        companions.check(needs_materials=False)
        raise FileFormatError(
            f"the mesh {path} is damaged, or is not {kind.upper()} ({error})"
        ) from error
    companions.check(
        needs_materials=bool(re.search(rb"(?m)^vt\s", data)) if kind == "obj" else False
    )
    if kind == "stl" and not len(surface.faces):
        raise FileFormatError(f"the mesh {path} is empty or cut short")
    return surface, unit


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenCASCADE prints its remarks itself, even where only JSON may go."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with Path(os.devnull).open("wb") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def _trimmed(data: bytes, kind: str) -> bytes:
    """Drop a byte-order mark, and a line's end or padding after a binary STL."""
    if kind == "stl":
        count = int.from_bytes(data[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
        end = STL_HEADER_BYTES + count * STL_TRIANGLE_BYTES
        if 0 <= len(data) - end < STL_TRIANGLE_BYTES or not data[end:].strip(b"\0\r\n "):
            data = data[:end]
    return data.removeprefix(codecs.BOM_UTF8)


def _stated_unit(parts: list[Any], kind: str) -> float | None:
    if kind in (*STEP_FORMATS, "glb", "gltf"):
        return 1.0
    if kind not in ("dae", "3mf") or not parts:
        return None
    return float(trimesh.units.unit_conversion(parts[0].units, "meters"))


class _Companions(dict[str, bytes]):
    """Gives trimesh the files that a mesh names. It would go on without those that are missing."""

    def __init__(self, mesh: Path) -> None:
        super().__init__()
        self._mesh, self._faults = mesh, dict[str, str]()

    def __bool__(self) -> bool:
        return True

    def __missing__(self, name: str) -> bytes:
        name = name.strip()
        is_picture = not name.lower().endswith((".mtl", ".bin"))
        if (path := self._find(name)) is None:
            self._faults[name] = "is missing: put it beside the mesh, or export a plain mesh"
        else:
            try:
                with reading(path):
                    data = path.read_bytes()
                    if is_picture:
                        PIL.Image.open(io.BytesIO(data)).load()
                return data if path.suffix == ".bin" else data.removeprefix(codecs.BOM_UTF8)
            except (FileFormatError, SyntaxError, PIL.Image.DecompressionBombError):
                self._faults[name] = "cannot be read"
        # A stand-in keeps trimesh from logging a traceback.
        return encode_png(np.zeros((1, 1, 3), np.uint8)) if is_picture else b""

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]

    def check(self, *, needs_materials: bool) -> None:
        """An OBJ's materials matter only if it has texture coordinates."""
        for name, fault in self._faults.items():
            if needs_materials or not name.lower().endswith(".mtl"):
                raise FileFormatError(f"the mesh {self._mesh} needs {name}, which {fault}")

    def _find(self, name: str) -> Path | None:
        """Exporters write URLs, another computer's paths, and options before the name."""
        spellings = [name, unquote(name.removeprefix("file://")), *name.split()[-1:]]
        places = [one.replace("\\", "/") for one in spellings]
        places += [PureWindowsPath(one).name for one in spellings]
        folders = self._mesh.parent, self._mesh.resolve().parent
        paths = (folder / place for folder in folders for place in places)
        return next((path for path in paths if path.is_file()), None)
