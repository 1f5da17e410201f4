"""`afpose train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.errors import SettingsError
from afpose_core.extras import require_extra
from afpose_core.files.meshes import up_axis
from afpose_core.files.outputs import check_output
from afpose_core.geometry.viewpoints import UP_AXES, ViewRange
from afpose_core.models.storage import SavedModel
from afpose_core.training.recipes.distances import distance_range
from afpose_ros.cameras import read_calibration
from afpose_ros.cli import options
from afpose_ros.cli.parts import FORMATS, add_names, describe_part, load_parts

if TYPE_CHECKING:
    from afpose_core.training.recipes.run import TrainingJob
    from afpose_core.training.validation.renders import ValidationRenders

MESH_OPTIONS = ("units", "camera", "name", "distance", "elevation", "roll", "up", "symmetry")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=Path, nargs="?", metavar="DATASET", help="Linemod_preprocessed or BOP"
    )
    options.add_objects(parser)
    parser.add_argument("--split", default="train", help="default: %(default)s")
    options.add_out(parser, "MODEL", "the model's folder; run the same command again to resume")
    parser.add_argument("--recipe", choices=("robust", "paper"), default="robust")
    options.add_budget(parser)
    parser.add_argument(
        "--backgrounds", type=Path, metavar="DIR", help="photographs without the object"
    )
    parser.add_argument(
        "--start-from",
        type=Path,
        metavar="MODEL",
        help="go on from this model's weights; with --mesh, keep its parts and add the new ones",
    )
    parser.add_argument(
        "--no-mesh", action="store_true", help="keep the mesh out of the model's folder"
    )
    group = parser.add_argument_group(
        "from meshes alone", "Give --name and --symmetry once for each mesh."
    )
    group.add_argument(
        "--mesh",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help=FORMATS,
    )
    options.add_units(group)
    options.add_camera(group)
    add_names(group)
    group.add_argument(
        "--distance", type=options.number_range(0.001), metavar="NEAR,FAR", help="in metres"
    )
    group.add_argument(
        "--elevation",
        type=options.number_range(-90, 90),
        metavar="LOW,HIGH",
        help="the camera's angle above the object's horizon, in degrees (default: all round)",
    )
    group.add_argument(
        "--roll", type=options.number(float, 0, 180), metavar="DEGREES", help="default: 180"
    )
    group.add_argument(
        "--up", choices=UP_AXES, help="the mesh's axis that points up (default: z, or y for glTF)"
    )
    options.add_symmetry(group, "auto")


def run(arguments: Namespace) -> None:
    if bool(arguments.dataset) == bool(arguments.mesh):
        raise SettingsError("give either a dataset or --mesh")
    if arguments.recipe == "paper" and (arguments.mesh or arguments.backgrounds):
        raise SettingsError(
            "--recipe paper trains on a dataset's own frames, without --mesh or --backgrounds"
        )
    require_extra("train", "training")
    check_output(arguments.out, overwrite=arguments.overwrite)
    (_from_meshes if arguments.mesh else _from_dataset)(arguments)


def _job(arguments: Namespace) -> "TrainingJob":
    settings = options.settings(arguments)
    earlier = SavedModel.load(arguments.start_from) if arguments.start_from else None
    if earlier:
        earlier.manifest.require_detector("weights to start from")
    from afpose_core.training.recipes.run import TrainingJob

    return TrainingJob(
        arguments.out,
        settings,
        arguments.seed,
        include_meshes=not arguments.no_mesh,
        overwrite=arguments.overwrite,
        start_from=earlier,
    )


def _from_dataset(arguments: Namespace) -> None:
    if given := [name for name in MESH_OPTIONS if getattr(arguments, name) not in (None, [])]:
        raise SettingsError(f"--{given[0]} is for training from --mesh; a dataset describes itself")
    dataset = load_dataset(arguments.dataset, split=arguments.split, objects=arguments.objects)
    job = _job(arguments)
    from afpose_core.training.recipes.paper import train_paper
    from afpose_core.training.recipes.robust import train_robust

    if arguments.recipe == "paper":
        print(f"Wrote {train_paper(dataset, job).folder}")
    else:
        _report(*train_robust(dataset, job, backgrounds=arguments.backgrounds))


def _from_meshes(arguments: Namespace) -> None:
    if not arguments.camera:
        raise SettingsError("training from a mesh needs --camera")
    camera, parts = read_calibration(arguments.camera).camera.as_pinhole(), []
    low, high = np.radians(arguments.elevation or (-90, 90)).tolist()
    roll = float(np.radians(180 if arguments.roll is None else arguments.roll))
    for part in load_parts(arguments):
        views = ViewRange(
            distance_range(part, camera, arguments.distance),
            (low, high),
            roll,
            arguments.up or up_axis(part.mesh_path),
        )
        near, far = views.distance
        print(f"{describe_part(part)}, seen from {near:.2f} to {far:.2f} m", flush=True)
        parts.append((part, views))
    job = _job(arguments)
    from afpose_core.training.recipes.from_mesh import train_from_meshes

    _report(*train_from_meshes(parts, camera, job, backgrounds=arguments.backgrounds))


def _report(model: SavedModel, validation: "ValidationRenders") -> None:
    from afpose_core.training.validation.report import TrainingReport

    print(f"Wrote {model.folder}", flush=True)
    report = TrainingReport.from_renders(model, validation)
    print(report.text(), flush=True)
    report.require_finds()
