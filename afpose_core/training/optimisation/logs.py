"""A stage's curves, in the file format that TensorBoard reads."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter

LOG_FILES = "logs/*/events.out.tfevents.*"


class ScalarLog:
    """TensorFlow's own writer reports a full disk late, and with the same error as full memory."""

    def __init__(self, folder: Path, stage: str) -> None:
        self._path = folder / "logs" / stage / f"events.out.tfevents.{time.time_ns()}"
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, step: int, values: Mapping[str, float]) -> None:
        with self._path.open("ab") as file:
            for name, value in values.items():
                event = Event(wall_time=time.time(), step=step, summary=scalar_pb(name, value))
                RecordWriter(file).write(event.SerializeToString())
