"""The demo: render, estimate, score and animate."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import KnownObject
from afpose_core.drawing.figures import captioned, figure, write_animation
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.instances import InstanceResult
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection
from afpose_core.progress import progress_bar
from afpose_core.render.demo_part import demo_part
from afpose_core.render.demo_scene import DEMO_CAMERA, demo_frames
from afpose_ros.demo import MODEL, NAME
from afpose_ros.demo.sources import RATE, SHOWN_TASKS, DemoResult, in_process, through_node

# Two of these, with their captions, are as high as the frame with its own.
CLOSE_UP = 228


def has_ros() -> bool:
    return all(map(find_spec, ("rclpy", "sensor_msgs")))


def run_demo(animation: Path, *, frames: int, over_dds: bool) -> dict[str, Any]:
    """Write the animation, and return the scores."""
    part = demo_part()
    evaluation = Evaluation({NAME: KnownObject(1, NAME, part, MODEL, part.diameter)})
    images, truths = zip(*demo_frames(part, frames), strict=True)
    answers = (through_node if over_dds else in_process)(MODEL, images, DEMO_CAMERA)
    pictures = []
    with progress_bar("demo", total=frames) as bar:
        for number, (answer, image, truth) in enumerate(zip(answers, images, truths, strict=True)):
            sample = Sample(
                f"frame {number}", 0, number, DEMO_CAMERA, tuple(Truth(NAME, one) for one in truth)
            )
            rows = evaluation.add(sample, [Detection(NAME, 1.0, pose) for pose in answer.poses])
            pictures.append(_picture(image, answer, rows))
            bar.update()
    write_animation(animation, pictures, rate=RATE)
    return evaluation.summary()


def _picture(image: Image, answer: DemoResult, rows: Sequence[InstanceResult]) -> Image:
    """Put the overlay beside close-ups of the first bracket's maps."""
    errors, part = [row.errors for row in rows if row.errors], rows[0].known
    caption = f"{len(errors)} of {len(rows)} brackets"
    if errors:
        millimetres = max(one.translation_mm for one in errors)
        degrees = max(one.rotation_deg for one in errors)
        caption += f", off by at most {millimetres:.1f} mm and {degrees:.1f}°"
    centre = [*answer.poses, rows[0].truth.pose][0].apply(part.mesh.centre)
    view = View.from_target(centre, span=1.3 * part.diameter, pixels=CLOSE_UP)
    maps = [
        (
            f"{NAME}_0: {task} map",
            view.from_frame(answer.maps.get(task, image // 3), DEMO_CAMERA),
        )
        for task in SHOWN_TASKS
    ]
    side = figure(maps, columns=1, width=CLOSE_UP)
    return np.hstack([captioned(caption, answer.overlay), side])
