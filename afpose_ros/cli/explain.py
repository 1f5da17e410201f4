"""`afpose explain`."""

from argparse import ArgumentParser, Namespace

import numpy as np

from afpose_core.drawing.figures import figure
from afpose_core.drawing.heatmaps import heat_over
from afpose_core.drawing.overlay import draw_detections
from afpose_core.evaluation.deletion import deletion_errors
from afpose_core.files.tables import markdown_table
from afpose_core.inference.detection import best_detection
from afpose_core.saliency import METHODS
from afpose_core.saliency.explainer import Explainer
from afpose_ros.cli import options
from afpose_ros.cli.image_batches import each_image, picture_folder


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images(parser)
    options.add_out(parser, "DIR", "a figure for each image goes here")
    parser.add_argument("--method", choices=(*METHODS, "all"), default="grad-cam")
    parser.add_argument("--object", help="default: the best detection of any object")
    parser.add_argument("--deletion", action="store_true", help="also test the maps' faithfulness")
    options.add_mesh(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    estimator = options.estimator(arguments)
    explainer, manifest = Explainer(estimator), estimator.model.manifest
    wanted = manifest.record(arguments.object).name if arguments.object else None
    methods = METHODS if arguments.method == "all" else (arguments.method,)
    deletions: dict[str, list[dict[str, float]]] = {method: [] for method in methods}
    with picture_folder(arguments) as save:
        for path, observation in each_image(arguments):
            image, camera, found = (
                observation.image,
                observation.camera,
                estimator.detect(observation),
            )
            best = best_detection(found, wanted) if wanted else next(iter(found), None)
            if best is None:
                print(f"{path}: nothing detected, so there is no map")
                continue
            overlay, panels = draw_detections(image, camera, [best], manifest), []
            for method in methods:
                maps = explainer.explain(image, camera, best, method=method)
                panels += [(path.name, image), (f"Pose of {best.object}", overlay)]
                panels += [(f"{method}: {task}", heat_over(image, x)) for task, x in maps.items()]
                if arguments.deletion and best.origin:
                    deletions[method].append(
                        deletion_errors(estimator, observation, best.origin, maps)
                    )
            save(path, figure(panels, columns=len(panels) // len(methods)))
            print(f"{path}: explained {best.object}")
    if first := next(iter(deletions[methods[0]]), None):
        rows = (
            [m, *(f"{np.mean([x[key] for x in runs]):.1f}" for key in first)]
            for m, runs in deletions.items()
        )
        print(f"\n{markdown_table(['method', *first], rows)}", end="")
