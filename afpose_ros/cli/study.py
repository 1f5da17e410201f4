"""`afpose study`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from afpose_core.extras import require_extra
from afpose_core.markers.inpainters.backends import make_inpainter
from afpose_ros.cli import options
from afpose_ros.jobs.inpaint import gemini_options
from afpose_ros.parameters.groups import BackendParameters


def add_arguments(parser: ArgumentParser) -> None:
    options.add_dataset(parser, split=None)
    options.add_out(
        parser, "DIR", "tables, figures and models; run the same command again to resume"
    )
    parser.add_argument(
        "--folds", type=options.number(int, 2, 20), help="default: the dataset's own split"
    )
    options.add_budget(parser)
    parser.add_argument(
        "--reuse",
        type=_named_path,
        action="append",
        default=[],
        metavar="ROW=MODEL",
        help="use a trained model for the row original, marker-free or robust",
    )
    parser.add_argument(
        "--marker-free", type=Path, metavar="DATASET", help="an output of afpose inpaint"
    )
    options.add_cluster(parser, "trainings")
    BackendParameters.add_options(parser.add_argument_group("inpainting"))


def run(arguments: Namespace) -> None:
    require_extra("study", "the study")
    from afpose_core.study.run import Study, run_study

    study = Study(
        root=arguments.dataset,
        objects=arguments.objects,
        out=arguments.out,
        settings=options.settings(arguments),
        folds=arguments.folds,
        seed=arguments.seed,
        models=dict(arguments.reuse),
        marker_free=arguments.marker_free,
        scheduler=arguments.scheduler,
        workers=arguments.workers,
        overwrite=arguments.overwrite,
    )
    gemini = gemini_options(BackendParameters.from_arguments(arguments))
    tables = run_study(study, make_inpainter(arguments.backend, gemini))
    print(f"{tables}\nWrote {arguments.out}")


def _named_path(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path:
        raise ArgumentTypeError(f"{text!r} is not ROW=MODEL")
    return name, Path(path).expanduser()
