"""`afpose make-dataset`."""

from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path

from afpose_core.datasets.parts import load_part
from afpose_core.files.outputs import staged_output
from afpose_ros.bags.extraction import extract_dataset
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.recording import Recording
from afpose_ros.cli import bag_options, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    options.add_out(parser, "DATASET", "a dataset in the BOP layout")
    parser.add_argument("--name", help="the object's name (default: the mesh file's)")
    options.add_frame_choice(parser)
    options.add_symmetry(parser, "none")
    bag_options.add_depth(parser)
    bag_options.add_sources(parser, needs_mesh=True)


def run(arguments: Namespace) -> None:
    symmetry = list(chain(*arguments.symmetry)) or ["none"]
    known = load_part(arguments.mesh, units=arguments.units, name=arguments.name, symmetry=symmetry)
    inputs = [arguments.bag, arguments.mesh]
    with (
        open_bag(arguments.bag) as bag,
        staged_output(arguments.out, overwrite=arguments.overwrite, inputs=inputs) as staged,
    ):
        recording = Recording(bag, bag_options.sources(arguments), known.name, known.mesh.centre)
        counts = extract_dataset(
            recording, known, staged, every=arguments.every, test_share=arguments.test_share
        )
    listing = ", ".join(
        f"{name.replace('_', ' ')}: {count}" for name, count in counts.items() if count
    )
    print(f"Wrote {arguments.out}, with {known.name} as object {known.id}. {listing}")
