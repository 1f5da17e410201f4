"""The meshes that a command makes a model of."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_ros.cli import options

FORMATS = "PLY, OBJ, STL, GLB, DAE, 3MF or STEP"


def add_names(parser: Any) -> None:
    parser.add_argument(
        "--name", type=options.words, action="extend", default=[], help="default: the file's"
    )


def load_parts(arguments: Namespace) -> list[KnownObject]:
    paths = arguments.mesh
    names = _for_each(paths, arguments.name, "--name", None)
    symmetries = _for_each(paths, arguments.symmetry, "--symmetry", ["auto"])
    return [
        load_part(path, units=arguments.units, name=name, symmetry=symmetry, object_id=number)
        for number, (path, name, symmetry) in enumerate(
            zip(paths, names, symmetries, strict=True), 1
        )
    ]


def describe_part(part: KnownObject) -> str:
    sides = " x ".join(f"{side * 1000:.1f}" for side in np.ptp(part.mesh.bounds, axis=0))
    kinds = [
        f"any rotation about {axis.round(2).tolist()}" for axis, _ in part.symmetries.continuous
    ]
    if part.symmetries.discrete:
        kinds.append(f"{len(part.symmetries.discrete) + 1} equivalent poses")
    return (
        f"{part.name}: {sides} mm, {part.diameter * 1000:.1f} mm across, "
        f"{len(part.mesh.faces)} triangles, "
        f"{'any colour' if part.mesh.colours is None else 'in its own colours'}, "
        f"symmetry: {', '.join(kinds) or 'none'}"
    )


def _for_each(
    paths: Sequence[Path], values: Sequence[Any], option: str, default: Any
) -> Sequence[Any]:
    if values and len(values) != len(paths):
        raise SettingsError(
            f"give {option} once for each of the {len(paths)} meshes, not {len(values)} times"
        )
    return values or [default] * len(paths)
