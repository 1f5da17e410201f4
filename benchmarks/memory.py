"""Print the pose node's memory over a long run, on a bin that is filled and emptied.

The node tracks the parts in a stream. Before each pick it is also asked for `~/locate`.
Frames are stamped as a 15 Hz camera's, whatever the rate at which they are sent.
"""

import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from afpose_core.datasets import KnownObject
from afpose_core.files.tables import markdown_table
from afpose_core.geometry import Pose
from afpose_core.models.conversions import import_meshes
from afpose_core.render.demo_part import demo_part
from afpose_core.synthetic.layouts import in_bin
from afpose_core.synthetic.scene import Item, Material
from afpose_core.synthetic.sets import SensedFrame
from afpose_ros.demo.bin_picking import BIN_MATERIAL, BIN_SIZE, RIG, VIEW
from afpose_ros.harness.cell import ANSWER_SECONDS, Cell, running_cell
from afpose_ros.messages import SECOND

BINS, FRAMES_PER_PICK, ROWS = 4, 10, 12
STAMP_STEP = SECOND // 15
TOPICS = {"poses": PoseArray, "markers": MarkerArray, "overlay": Image}


def emptying(part: KnownObject, parts: int, seed: int) -> Iterator[SensedFrame]:
    """Yield a full bin, and the same after each pick of the part that shows most."""
    rng = np.random.default_rng(seed)
    item = Item(part.mesh, Pose.identity(), Material(np.array([232.0, 112, 36])), part.id)
    scene = in_bin([item] * parts, BIN_SIZE, BIN_MATERIAL, rng)
    while (frame := RIG.capture(scene, VIEW, rng)).instances:
        yield frame
        shares = [one.visible_fraction for one in frame.instances]
        scene = scene.without(frame.items[np.argmax(shares)])
    yield frame


def play(cell: Cell, frames: list[SensedFrame], rate: float) -> Iterator[Counter[str]]:
    """Send the frames in a loop, and yield the counts so far after each pick."""
    rng, counts = np.random.default_rng(0), Counter[str]()
    stamps = count(SECOND, STAMP_STEP)
    for topic, kind in TOPICS.items():
        cell.peer.node.create_subscription(
            kind, f"afpose/{topic}", lambda _, topic=topic: counts.update([topic]), 5
        )

    def send(frame: SensedFrame) -> None:
        # No two frames are the same, so that a cache of results would grow.
        noise = rng.integers(-1, 2, frame.depth.shape, np.int8) * np.float32(0.001)
        depth = np.where(frame.depth > 0, frame.depth + noise, 0)
        cell.capture(frame.image, depth, RIG.camera, next(stamps))

    for frame in cycle(frames):
        line = cell.locate(partial(send, frame))[1]
        counts.update(calls=1, parts=len(frame.instances), found=len(line["detections"]))
        for _ in range(FRAMES_PER_PICK):
            cell.peer.spin_until(lambda: False, 1 / rate)
            send(frame)
        cell.peer.spin_until(lambda: False, 1 / rate)
        yield counts


def rows(picks: Iterator[Counter[str]], node: psutil.Process, minutes: float) -> Iterator[list]:
    """A row has the counts since the start, and the memory since the row before."""
    started = time.monotonic()
    for minute in np.linspace(0, minutes, ROWS + 1)[1:]:
        private = []
        while not private or time.monotonic() < started + 60 * minute:
            counts, memory = next(picks), node.memory_info()
            private.append((memory.rss - memory.shared) / 1e6)
        yield [
            f"{(time.monotonic() - started) / 60:.1f}",
            counts["poses"],
            counts["calls"],
            f"{counts['found']} of {counts['parts']}",
            f"{np.median(private):.1f}, {max(private):.1f}",
            f"{memory.shared / 1e6:.1f}",
            f"{node.num_threads()}, {node.num_fds()}",
            f"{sum(node.cpu_times()[:2]):.0f}",
        ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--parts", type=int, default=6, help="how many fill the bin")
    parser.add_argument("--rate", type=float, default=1, help="frames sent a second")
    arguments, mesh = parser.parse_args(), demo_part()
    part = KnownObject(1, "bracket", mesh, Path(), mesh.diameter)
    frames = [one for seed in range(BINS) for one in emptying(part, arguments.parts, seed)]
    columns = ["Minute", "Frames answered", "Calls", "Parts that they found"]
    columns += ["Private MB: median, most", "Mapped MB", "Threads, open files", "CPU seconds"]
    with TemporaryDirectory() as folder:
        model = import_meshes([part], Path(folder, "model")).folder
        parameters = {"continuous": True, "order": "top", "locate_timeout": float(ANSWER_SECONDS)}
        with running_cell(model, **parameters) as (cell, node):
            table = rows(play(cell, frames, arguments.rate), node, arguments.minutes)
            print(markdown_table(columns, (map(str, row) for row in table)))


if __name__ == "__main__":
    main()
