"""`afpose import-mesh`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.files.outputs import check_output, staged_output
from afpose_core.models.conversions import import_meshes
from afpose_ros.cli import options
from afpose_ros.cli.parts import FORMATS, add_names, describe_part, load_parts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("mesh", type=Path, nargs="+", metavar="MESH", help=FORMATS)
    options.add_units(parser)
    options.add_out(parser, "MODEL", "the model's folder")
    group = parser.add_argument_group("objects", "Give these once for each mesh.")
    add_names(group)
    options.add_symmetry(group, "auto")


def run(arguments: Namespace) -> None:
    check_output(arguments.out, overwrite=arguments.overwrite)
    parts = load_parts(arguments)
    with staged_output(arguments.out, overwrite=arguments.overwrite) as staged:
        # Reading the meshes back checks them, and caches them for the model's first start.
        import_meshes(parts, staged).bodies({})
    print("\n".join(map(describe_part, parts)))
    print(f"Wrote {arguments.out}. It needs depth.")
