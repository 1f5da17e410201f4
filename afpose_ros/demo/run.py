"""The demo: render, estimate, score and animate."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from afpose_core.datasets import KnownObject
from afpose_core.drawing.figures import figure, write_animation
from afpose_core.evaluation.evaluate import Evaluation
from afpose_core.evaluation.scoring import Sample
from afpose_core.inference.detection import Detection
from afpose_core.progress import progress_bar
from afpose_core.render.demo_part import demo_part
from afpose_core.render.demo_scene import DEMO_CAMERA, demo_frames
from afpose_ros.demo.sources import RATE, SHOWN_TASKS, in_process, through_node

MODEL = Path(__file__).with_name("model")
NAME = "bracket"


def has_ros() -> bool:
    return all(map(find_spec, ("rclpy", "sensor_msgs", "cv_bridge")))


def run_demo(animation: Path, *, frames: int, over_dds: bool) -> dict[str, Any]:
    """Write the animation, and return the scores."""
    part = demo_part()
    evaluation = Evaluation({NAME: KnownObject(1, NAME, part, MODEL, part.diameter)})
    images, truths = zip(*demo_frames(part, frames), strict=True)
    answers = (through_node if over_dds else in_process)(MODEL, images, DEMO_CAMERA)
    pictures = []
    with progress_bar("demo", total=frames) as bar:
        for number, (answer, image, truth) in enumerate(zip(answers, images, truths, strict=True)):
            sample = Sample(f"frame {number}", 0, number, DEMO_CAMERA, ((NAME, truth),))
            evaluation.add(sample, [Detection(NAME, 1.0, answer.pose)] if answer.pose else [])
            errors, caption = evaluation.rows[-1].errors, "No pose"
            if errors:
                caption = f"Pose: off by {errors.translation_mm:.1f} mm, {errors.rotation_deg:.1f}°"
            maps = [(f"Grad-CAM: {t}", answer.maps.get(t, image // 3)) for t in SHOWN_TASKS]
            pictures.append(figure([(caption, answer.overlay), *maps], columns=3, width=320))
            bar.update()
    write_animation(animation, pictures, rate=RATE)
    return evaluation.summary()
