"""`afpose train`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from afpose_core.datasets import KnownObject, load_dataset
from afpose_core.errors import SettingsError
from afpose_core.extras import require_extra
from afpose_core.files.meshes import up_axis
from afpose_core.files.outputs import check_output
from afpose_core.geometry import Camera
from afpose_core.geometry.viewpoints import UP_AXES, ViewRange
from afpose_core.models.storage import SavedModel
from afpose_core.training.recipes.distances import distance_range
from afpose_core.training.settings import FINE_TUNING_ON_RECORDINGS, FROM_RECORDINGS
from afpose_ros.cameras import read_calibration
from afpose_ros.cli import bag_options, camera_motion, options
from afpose_ros.cli.parts import FORMATS, add_names, describe_part, load_parts
from afpose_ros.demo import MODEL as DEMO_MODEL
from afpose_ros.parameters.groups import CameraParameters

if TYPE_CHECKING:
    from afpose_core.training.recipes.run import TrainingJob
    from afpose_core.training.validation.renders import ValidationRenders

MESH_OPTIONS = ("units", "camera", "name", "distance", "elevation", "roll", "up", "symmetry")
VIEW_OPTIONS = ("distance", "elevation", "roll", "up")
RECORDING_OPTIONS = (
    *("every", "fixed_frame", "board", "keep_markers", "image_topic", "camera_info_topic"),
    *("optical_frame", "rectified", "depth_topic", "depth_unit", "depth_camera"),
)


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
        "from meshes", "Give --name and --symmetry once for each mesh."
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
    _add_recordings(parser)


def _add_recordings(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "from meshes and recordings", "The camera and the views are those of the recordings."
    )
    group.add_argument(
        "--recording",
        type=Path,
        nargs="+",
        action="extend",
        metavar="BAG",
        help="bags that show the parts; they are labelled, and trained on",
    )
    group.add_argument(
        "--every",
        type=options.number(int, 1),
        metavar="N",
        help="label every Nth frame (default: about 200 frames of each bag)",
    )
    camera_motion.add_options(parser)
    camera_motion.add_keep_markers(group)
    group = bag_options.add_camera_topics(parser)
    options.add_rectified(group)
    bag_options.add_depth(group)
    CameraParameters.add_options(group, "depth_unit", "depth_camera")


def run(arguments: Namespace) -> None:
    if arguments.recording and not arguments.mesh:
        raise SettingsError("--recording needs the part's --mesh; `afpose scan` can make one")
    if not arguments.recording and (given := _given(arguments, RECORDING_OPTIONS)):
        raise SettingsError(f"{given} goes with --recording")
    if bool(arguments.dataset) == bool(arguments.mesh):
        raise SettingsError("give either a dataset or --mesh")
    if arguments.recipe == "paper" and (arguments.mesh or arguments.backgrounds):
        raise SettingsError(
            "--recipe paper trains on a dataset's own frames, without --mesh or --backgrounds"
        )
    require_extra("train", "training")
    check_output(arguments.out, overwrite=arguments.overwrite)
    earlier = SavedModel.load(arguments.start_from) if arguments.start_from else None
    if earlier:
        earlier.manifest.require_detector("weights to start from")
    if arguments.recording:
        _from_recordings(arguments, earlier)
    else:
        (_from_meshes if arguments.mesh else _from_dataset)(arguments, earlier)


def _given(arguments: Namespace, names: Sequence[str]) -> str | None:
    """Return the first of some options that the command line has."""
    values = ((name, getattr(arguments, name)) for name in names)
    given = (name for name, x in values if x is not False and x not in (None, "", [], "auto"))
    return next((f"--{name.replace('_', '-')}" for name in given), None)


def _job(
    arguments: Namespace, earlier: SavedModel | None, defaults: Mapping[str, Any] | None = None
) -> "TrainingJob":
    settings = options.settings(arguments, defaults)
    if earlier and (refiner := earlier.manifest.refiner) and not arguments.config:
        # The weights fit any size of crop, but have learnt the object at this one.
        same_size = settings.refiner.model_copy(update={"crop_pixels": refiner.crop_pixels})
        settings = settings.model_copy(update={"refiner": same_size})
    from afpose_core.training.recipes.run import TrainingJob

    return TrainingJob(
        arguments.out,
        settings,
        arguments.seed,
        include_meshes=not arguments.no_mesh,
        overwrite=arguments.overwrite,
        start_from=earlier,
    )


def _from_dataset(arguments: Namespace, earlier: SavedModel | None) -> None:
    if given := _given(arguments, MESH_OPTIONS):
        raise SettingsError(f"{given} is for training from --mesh; a dataset describes itself")
    dataset = load_dataset(arguments.dataset, split=arguments.split, objects=arguments.objects)
    job = _job(arguments, earlier)
    from afpose_core.training.recipes.paper import train_paper
    from afpose_core.training.recipes.robust import train_robust

    if arguments.recipe == "paper":
        print(f"Wrote {train_paper(dataset, job).folder}")
    else:
        _report(*train_robust(dataset, job, backgrounds=arguments.backgrounds))


def _from_meshes(arguments: Namespace, earlier: SavedModel | None) -> None:
    if not arguments.camera:
        raise SettingsError("training from a mesh needs --camera")
    camera, parts = read_calibration(arguments.camera).camera.as_pinhole(), []
    for part in load_parts(arguments):
        views = _views(arguments, part, camera)
        near, far = views.distance
        print(f"{describe_part(part)}, seen from {near:.2f} to {far:.2f} m", flush=True)
        parts.append((part, views))
    job = _job(arguments, earlier)
    from afpose_core.training.recipes.from_mesh import train_from_meshes

    _report(*train_from_meshes(parts, camera, job, backgrounds=arguments.backgrounds))


def _views(arguments: Namespace, part: KnownObject, camera: Camera) -> ViewRange:
    low, high = np.radians(arguments.elevation or (-90, 90)).tolist()
    return ViewRange(
        distance_range(part, camera, arguments.distance),
        (low, high),
        float(np.radians(180 if arguments.roll is None else arguments.roll)),
        arguments.up or up_axis(part.mesh_path),
    )


def _from_recordings(arguments: Namespace, earlier: SavedModel | None) -> None:
    board, parts = camera_motion.board(arguments), load_parts(arguments)
    print("\n".join(map(describe_part, parts)), flush=True)
    if earlier and not earlier.manifest.refiner:
        raise SettingsError(f"{earlier.folder} has no refiner to start from")
    from afpose_ros.jobs.train import MeshStage, RecordingsJob, knows, train_from_recordings

    sources, erase = bag_options.sources(arguments), not arguments.keep_markers
    job = RecordingsJob(arguments.recording, sources, board, erase, arguments.every)
    recordings, first = job.recordings(), None
    if not all(one.has_depth for one in recordings) and not knows(earlier, parts):
        print(
            "With no depth, a model is trained from the mesh first, to find the part.", flush=True
        )
        views = [_views(arguments, part, recordings[0].camera) for part in parts]
        first = MeshStage(views, _job(arguments, earlier).settings)
    elif given := _given(arguments, VIEW_OPTIONS):
        raise SettingsError(f"leave out {given}: the views are those of the recordings")
    goes_on = first or knows(earlier, parts)
    training = _job(arguments, earlier, FINE_TUNING_ON_RECORDINGS if goes_on else FROM_RECORDINGS)
    if training.settings.refiner.start != "random":
        training = replace(training, pretrained=SavedModel.load(DEMO_MODEL))
    _report(
        *train_from_recordings(
            job, recordings, parts, training, backgrounds=arguments.backgrounds, from_meshes=first
        )
    )


def _report(model: SavedModel, validation: "ValidationRenders") -> None:
    from afpose_core.training.validation.report import TrainingReport

    print(f"Wrote {model.folder}", flush=True)
    report = TrainingReport.from_renders(model, validation)
    print(report.text(), flush=True)
    report.require_finds()
