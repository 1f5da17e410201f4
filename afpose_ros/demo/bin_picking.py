"""The demo of a robot cell: it empties a rendered bin, with a model made from the part's mesh."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import KnownObject
from afpose_core.drawing.figures import captioned, write_animation
from afpose_core.drawing.overlay import draw_outline
from afpose_core.errors import AfposeError
from afpose_core.evaluation.emptying import PickAttempt, empty_bin
from afpose_core.evaluation.metrics import rotation_error, translation_error
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.inference.detection import Detection
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.render.demo_part import demo_part
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.layouts import in_bin
from afpose_core.synthetic.scene import Item, Material
from afpose_core.synthetic.sets import VGA, Rig, SensedFrame
from afpose_ros.demo import NAME
from afpose_ros.encodings import decode_image
from afpose_ros.jobs.estimators import load_estimator, picking_for
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame, draw_result, process_image

PARTS, BIN_SIZE = 12, np.array([0.44, 0.32, 0.15])
BIN_MATERIAL = Material(np.array([60.0, 85, 150]))
VIEW = Pose(orbit_rotation(0.0, np.radians(82)), np.array([0, 0.01, 0.95]))
RIG = Rig(
    Camera(850.0, 850.0, 319.5, 239.5, VGA),
    ColourCamera(),
    DepthSensor(noise=0.0008, blur=0.6, blur_reach=0.003, baseline=0.05, edge_loss=0.3),
)
PICKED_COLOUR, PICTURES_A_SECOND = (60, 255, 90), 1.0

type Locate = Callable[[SensedFrame], tuple[dict[str, Any], Image]]
"""Returns the JSON line that answers a frame, and its overlay."""


def run_bin_demo(animation: Path, *, over_dds: bool) -> dict[str, Any]:
    """Write the animation, and return the figures."""
    mesh = replace(demo_part(), colours=None)
    part = KnownObject(1, NAME, mesh, Path(), mesh.diameter)
    item = Item(mesh, Pose.identity(), Material(np.array([232.0, 112, 36]), gloss=0.3), part.id)
    scene = in_bin([item] * PARTS, BIN_SIZE, BIN_MATERIAL, np.random.default_rng(1))
    overlays, seconds, attempts = [], [], []
    with (
        TemporaryDirectory() as folder,
        (_node if over_dds else _library)(_parameters(part, Path(folder))) as ask,
        progress_bar("demo", total=PARTS, unit="part") as bar,
    ):

        def locate(frame: SensedFrame) -> list[Detection]:
            started = time.monotonic()
            line, overlay = ask(frame)
            seconds.append(time.monotonic() - started)
            overlays.append(overlay)
            return [_detection(one).seen_from(VIEW) for one in line["detections"]]

        for attempt in empty_bin(scene, VIEW, RIG, {part.id: part}, locate):
            attempts.append(attempt)
            bar.update(attempt.taken is not None)
    pictures = [_picture(*pair, part) for pair in zip(overlays, attempts, strict=True)]
    write_animation(animation, pictures, rate=PICTURES_A_SECOND)
    errors = np.reshape([_errors(one) for one in attempts if one.taken], (-1, 2))
    return {
        "parts": PARTS,
        "picked": len(errors),
        "wrong_poses": sum(one.truths.count(None) for one in attempts),
        "max_translation_mm": float(errors[:, 0].max(initial=0)),
        "max_rotation_deg": float(errors[:, 1].max(initial=0)),
        "median_seconds": float(np.median(seconds)),
    }


def _parameters(part: KnownObject, folder: Path) -> dict[str, Any]:
    camera, half = VIEW.inverse(), BIN_SIZE[:2] / 2
    return {
        "model": str(import_meshes([part], folder / "model").folder),
        "continuous": False,
        "locate_timeout": 60.0,
        "order": "top",
        "fixed_frame": "bin",
        "camera_pose": [*camera.translation.tolist(), *camera.as_quaternion_xyzw().tolist()],
        "region": np.concatenate([-half, [0], half, [1.5 * BIN_SIZE[2]]]).tolist(),
    }


@contextmanager
def _node(parameters: dict[str, Any]) -> Iterator[Locate]:
    from sensor_msgs.msg import Image as ImageMessage

    from afpose_ros.harness.cell import Cell
    from afpose_ros.harness.peer import Peer, isolate, node_process

    isolate()
    namespace, log = f"/demo_{os.getpid()}", Path(parameters["model"]).with_name("node.log")
    with (
        node_process("pose_node", namespace, parameters, log) as process,
        closing(Peer(namespace)) as peer,
    ):
        overlays, cell = peer.listen(ImageMessage, "afpose/overlay"), Cell(peer)
        peer.wait_for_node(process, log)
        cell.wait_until_ready()

        def ask(frame: SensedFrame) -> tuple[dict[str, Any], Image]:
            _, line = cell.locate(
                lambda: cell.capture(frame.image, frame.depth, RIG.camera, time.time_ns())
            )
            if "error" in line or not peer.spin_until(lambda: overlays, 10):
                raise AfposeError(f"the node does not answer: {' '.join(log.read_text().split())}")
            return line, decode_image(overlays.pop())

        yield ask


@contextmanager
def _library(parameters: dict[str, Any]) -> Iterator[Locate]:
    settings = PoseParameters().with_ros_values(parameters)
    estimator, output = load_estimator(settings), OutputFrame.from_parameters(settings)

    def ask(frame: SensedFrame) -> tuple[dict[str, Any], Image]:
        seen = Observation.from_image(frame.image, RIG.camera, depth=frame.depth)
        result = process_image(estimator, seen, output, picking_for(estimator, settings))
        return result.as_json(), draw_result(result, estimator.model.manifest)

    yield ask


def _detection(entry: dict[str, Any]) -> Detection:
    pose = Pose.from_quaternion_xyzw(entry["quaternion_xyzw"], entry["position_m"])
    return Detection(entry["object"], entry["score"], pose, visible=entry["visible"])


def _errors(attempt: PickAttempt) -> tuple[float, float]:
    """Return the first pose's error in mm and in degrees."""
    assert attempt.taken is not None
    poses = attempt.detections[0].pose, attempt.taken.pose
    return 1000 * translation_error(*poses), float(np.degrees(rotation_error(*poses)))


def _picture(overlay: Image, attempt: PickAttempt, part: KnownObject) -> Image:
    left, canvas = len(attempt.frame.instances), overlay.copy()
    caption = f"{left} in the bin, {len(attempt.detections)} found" if left else "The bin is empty"
    if attempt.taken:
        first = attempt.detections[0]
        draw_outline(canvas, RIG.camera, first.pose, part.mesh, PICKED_COLOUR)
        caption += f". Picking the green one: {first.visible:.0%} visible, "
        caption += "off by {:.1f} mm and {:.1f}°".format(*_errors(attempt))
    return captioned(caption, canvas)
