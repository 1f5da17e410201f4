"""`afpose label`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_ros.cli import bag_options, camera_motion, options
from afpose_ros.jobs.label import LabelJob, run_label
from afpose_ros.parameters.groups import CameraParameters


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("bag", type=Path, metavar="BAG")
    options.add_out(parser, "DATASET", "a BOP dataset; run the same command again to resume")
    parser.add_argument("--object", help="the object to label, in a model of several")
    options.add_mesh(parser)
    options.add_frame_choice(parser)
    options.add_json(parser)
    camera_motion.add_options(parser)
    camera_motion.add_keep_markers(parser)
    group = bag_options.add_camera_topics(parser)
    options.add_camera(group)
    options.add_rectified(group)
    bag_options.add_depth(group)
    CameraParameters.add_options(group, "depth_unit", "depth_camera")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    board = camera_motion.board(arguments)
    job = LabelJob(
        bag=arguments.bag,
        out=arguments.out,
        name=arguments.object,
        sources=bag_options.sources(arguments),
        board=board,
        erase=not arguments.keep_markers,
        every=arguments.every,
        test_share=arguments.test_share,
        contours=arguments.contours,
        overwrite=arguments.overwrite,
    )
    counts = run_label(job, options.estimator(arguments))
    if arguments.json:
        options.print_json(counts)
        return
    print("\n".join(f"{name.replace('_', ' ')}: {count}" for name, count in counts.items()))
    print(f"Wrote {arguments.out}. Check the outlines in {arguments.out / 'contact_sheet.png'}")
