"""Saliency in a process of its own, at a lower priority.

A thread would not do: importing TensorFlow holds Python's lock for seconds, and its work would
compete with the poses' on equal terms.
"""

import logging
import multiprocessing
import os
import signal
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from afpose_core.arrays import Array, Image
from afpose_core.errors import AfposeError
from afpose_core.extras import has_extra
from afpose_core.geometry import Camera
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.saliency import Method
from afpose_core.saliency.explainer import Explainer, require_method

# Any nicer, and TensorFlow takes minutes to load on a busy computer.
NICENESS = 5


@dataclass(frozen=True)
class Request:
    model: Path
    image: Image
    camera: Camera
    detection: Detection
    method: Method
    tasks: tuple[str, ...]


class SaliencyProcess:
    """Starts at the first request, and again after it has died."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._child: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def explain(self, request: Request) -> dict[str, Array]:
        require_method(request.method)
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self._runtime), daemon=True)
            process.start()
            theirs.close()
            self._child = process, ours
        _, connection = self._child
        try:
            connection.send(request)
            answer: dict[str, Array] | AfposeError = connection.recv()
        except (EOFError, OSError) as error:
            self.stop()
            raise AfposeError("the saliency process has stopped") from error
        if isinstance(answer, AfposeError):
            raise answer
        return answer

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child[0].kill()
            child[0].join()


def _serve(connection: Connection, runtime: Runtime) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(NICENESS)
    if has_extra("saliency"):
        from afpose_core.models.tensorflow_runtime import limit_threads

        limit_threads(1)
    # The node has logged this model's warnings already.
    logging.disable(logging.WARNING)
    explainer = None
    with suppress(EOFError, OSError):
        while request := connection.recv():
            try:
                explainer = explainer or Explainer(
                    PoseEstimator.load(request.model, runtime=replace(runtime, threads=1))
                )
                frame = request.image, request.camera, request.detection
                connection.send(
                    explainer.explain(*frame, method=request.method, tasks=request.tasks)
                )
            except AfposeError as error:
                connection.send(error)
