"""Choosing what runs the networks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from afpose_core.errors import ModelError
from afpose_core.extras import require_extra
from afpose_core.hardware import has_fast_bfloat16
from afpose_core.models.storage import SavedModel
from afpose_core.networks.graph import Runner

Engine = Literal["openvino", "tensorflow"]
Precision = Literal["auto", "float32"]


@dataclass(frozen=True)
class Runtime:
    """`auto` precision is bfloat16 where the CPU has it and the model was checked in it.

    No `threads` means all cores.
    """

    engine: Engine = "openvino"
    precision: Precision = "auto"
    threads: int = 0

    def uses_bfloat16(self, model: SavedModel) -> bool:
        wanted = self.engine == "openvino" and self.precision == "auto"
        return wanted and model.manifest.bfloat16_checked and has_fast_bfloat16()

    def load(self, model: SavedModel, network: str) -> Runner:
        """Return a runner for the model's `detector` or `refiner`. It serves one thread."""
        try:
            if self.engine == "tensorflow":
                require_extra("saliency", "the tensorflow engine")
                from afpose_core.models.tensorflow_runtime import tensorflow_runner

                return tensorflow_runner(model, network, threads=self.threads)
            from afpose_core.models.openvino_runtime import openvino_runner

            halved = self.uses_bfloat16(model)
            return openvino_runner(model, network, bfloat16=halved, threads=self.threads)
        except ModelError as error:
            raise ModelError(f"cannot load the model {model.folder}: {error}") from error


class RoundedRuntime(Runtime):
    """Rounds every weight and result to bfloat16, which shows its effect on any CPU."""

    def load(self, model: SavedModel, network: str) -> Runner:
        from afpose_core.models.openvino_runtime import openvino_runner

        return openvino_runner(model, network, bfloat16=False, threads=self.threads, rounded=True)
