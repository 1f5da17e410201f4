"""Timing `~/locate` through the pose node itself, over DDS."""

import time
from dataclasses import asdict
from functools import partial

import numpy as np

from afpose_core.errors import AfposeError
from afpose_core.evaluation.timing.mesh_benchmark import SearchCase
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_ros.harness.cell import ANSWER_SECONDS, running_cell


def benchmark_locate(model: SavedModel, runtime: Runtime, case: SearchCase) -> dict[str, float]:
    """Each time runs from the frame's last message to the answer."""
    seconds, poses = [], 0
    parameters = {
        "only": [part.name for part in case.parts],
        "locate_timeout": float(ANSWER_SECONDS),
        **asdict(runtime),
    }
    with running_cell(model.folder, **parameters) as (cell, _):
        for shot in case.shots:
            frame = shot.image, shot.depth, shot.camera, time.time_ns()
            line = cell.locate(partial(cell.capture, *frame))[1]
            seconds.append(time.monotonic() - cell.sent_at)
            if "error" in line:
                raise AfposeError(f"the node's ~/locate failed: {line['error']}")
            poses += len(line["detections"])
    return {"locate_ms": 1000 * float(np.median(seconds)), "locate_poses": poses}
