"""`afpose scan`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.scanning.motion import LEFT_OUT
from afpose_ros.cli import bag_options, camera_motion, options
from afpose_ros.jobs.scan import ScanJob, run_scan
from afpose_ros.parameters.groups import CameraParameters, SourceParameters
from afpose_ros.parameters.values import Numbers


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    options.add_out(parser, "MESH.ply", "the mesh, in metres; its picture is MESH.scan.png")
    parser.add_argument(
        "--at",
        type=Numbers("U,V"),
        metavar="U,V",
        help="a pixel of the object in the first frame (default: what the camera keeps looking at)",
    )
    camera_motion.add_options(parser)
    options.add_json(parser)
    group = bag_options.add_camera_topics(parser)
    options.add_camera(group)
    options.add_rectified(group)
    SourceParameters.add_options(group, "depth_topic")
    CameraParameters.add_options(group, "depth_unit", "depth_camera")
    parser.set_defaults(use_depth=True)


def run(arguments: Namespace) -> None:
    job = ScanJob(
        bag=arguments.bag,
        out=arguments.out,
        sources=bag_options.sources(arguments),
        board=camera_motion.board(arguments),
        at=arguments.at,
        overwrite=arguments.overwrite,
    )
    scan = run_scan(job)
    size, views = [round(1000 * float(side), 1) for side in scan.size], scan.missing_views
    if arguments.json:
        options.print_json(
            {
                "mesh": str(job.out),
                "picture": str(job.picture),
                "size_mm": size,
                "seen_share": round(scan.seen_share, 3),
                "missing_views": views,
                "frames": scan.frames,
                "fused": len(scan.poses),
                "left_out": {cause: scan.left_out[cause] for cause in LEFT_OUT},
            }
        )
        return
    print("Size: {} x {} x {} mm (length, width, height)".format(*size))
    print(f"Frames: {scan.frames}, of which {len(scan.poses)} were fused")
    for cause, count in (+scan.left_out).items():
        print(f"Left out: {count} that {LEFT_OUT[cause]}")
    print(f"Seen: {scan.seen_share:.0%} of the surface. The rest, with the underside, is guessed.")
    if views:
        print(f"To see more, film from {'; '.join(views)}. The front faces the first frame.")
    print(f"Wrote {job.out}, to be read with --units m. Check its shape in {job.picture}")
