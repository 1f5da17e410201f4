"""`afpose predict`."""

from argparse import ArgumentParser, Namespace

from afpose_core.drawing.overlay import draw_detections
from afpose_ros.cli import options
from afpose_ros.cli.image_batches import each_image, picture_folder


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images(parser)
    options.add_json(parser)
    options.add_out(parser, "DIR", "write each image with its boxes and axes", required=False)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    estimator = options.estimator(arguments)
    with picture_folder(arguments) as save:
        for path, image, camera in each_image(arguments):
            found = estimator.estimate(image, camera)
            if arguments.json:
                options.print_json(
                    {"image": path.name, "detections": [one.as_json() for one in found]}
                )
            else:
                texts = (
                    f"{one.object} {one.score:.2f} at {one.pose.translation.round(4).tolist()} m, "
                    f"xyzw {one.pose.as_quaternion_xyzw().round(4).tolist()}"
                    for one in found
                )
                print(f"{path}: {'; '.join(texts) or 'nothing detected'}")
            if arguments.out:
                save(path, draw_detections(image, camera, found, estimator.model.manifest))
