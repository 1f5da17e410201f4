"""Choosing what runs the networks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from afpose_core.arrays import Array
from afpose_core.errors import ModelError
from afpose_core.inference.model import SavedModel

Runner = Callable[[Array], dict[str, Array]]
"""Maps one standardised image (height, width, 3) to raw outputs, each (rows, components)."""

Engine = Literal["openvino", "tensorflow"]
Precision = Literal["auto", "float32"]


@dataclass(frozen=True)
class Runtime:
    """`auto` precision is bfloat16 on a CPU that has it. No `threads` means all cores."""

    engine: Engine = "openvino"
    precision: Precision = "auto"
    threads: int = 0

    def load(self, model: SavedModel, network: str) -> Runner:
        """Return a runner for the model's `detector` or `refiner`. It serves one thread."""
        if self.engine == "tensorflow":
            from afpose_core.inference.tensorflow_runtime import load_runner
        else:
            from afpose_core.inference.openvino_runtime import load_runner
        try:
            return load_runner(model, network, self.precision, self.threads)
        except ModelError as error:
            raise ModelError(f"cannot load the model {model.folder}: {error}") from error
