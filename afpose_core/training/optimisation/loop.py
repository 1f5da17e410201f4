"""Training one network for a budget of time or steps, resumably."""

import logging
import math
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Never

import numpy as np
from tqdm import tqdm

from afpose_core.arrays import Array
from afpose_core.errors import TrainingError
from afpose_core.hardware import has_fast_bfloat16, keep_freed_memory, single_threaded_helpers
from afpose_core.networks.backend import keras, tf
from afpose_core.networks.graph import Runner, Tensor
from afpose_core.progress import progress_bar
from afpose_core.training.optimisation.batches import batches
from afpose_core.training.optimisation.checkpoint import Progress, load_checkpoint, save_checkpoint
from afpose_core.training.optimisation.logs import ScalarLog
from afpose_core.training.optimisation.soap import Soap
from afpose_core.training.settings import Optimisation, RenderedOptimisation

CHECKPOINT_SECONDS = 30.0
LOG_STEPS = 20
HOLD_SHARE = 0.4
# A stage is validated this often over its budget, if that leaves enough steps between.
VALIDATIONS, MIN_VALIDATION_STEPS = 8, 100
MAX_GRADIENT_NORM = 10.0
MAX_VALUE = float(np.finfo(np.float16).max)
OPTIMISERS = {"adamw": keras.optimizers.AdamW, "soap": Soap}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget:
    """A number of steps, or else of minutes."""

    minutes: float
    steps: int | None = None

    def spent(self, progress: Progress) -> float:
        if self.steps is not None:
            return progress.steps / self.steps
        return progress.seconds / (60 * self.minutes) if progress.steps else 0.0


@dataclass(frozen=True)
class Stage:
    """A network and how to train it. Layers named by `backbone_prefixes` have their own rate.

    `validate` scores the network as it is, and `metric_name` says what that share counts.
    """

    name: str
    network: keras.Model
    backbone_prefixes: tuple[str, ...]
    make_batch: Callable[[np.random.Generator], dict[str, Array]]
    loss: Callable[[Mapping[str, Tensor], Mapping[str, Tensor]], dict[str, Tensor]]
    optimisation: Optimisation
    validate: Callable[[Runner], float] | None = None
    metric_name: str = ""


def train_stage(stage: Stage, budget: Budget, *, seed: int, folder: Path) -> Progress:
    """Train until the budget is spent, going on from the checkpoint in `folder` if there is one."""
    keep_freed_memory()
    stepper, progress = _Stepper(stage), Progress()
    checkpoint = folder / f"{stage.name}.npz"
    if checkpoint.exists():
        progress = load_checkpoint(checkpoint, stepper.variables)
        logger.info("Resuming the %s at step %d", stage.name, progress.steps)
    saved_steps, saved_at = progress.steps, progress.seconds
    started = time.monotonic() - progress.seconds
    log = ScalarLog(folder, stage.name)
    bar = progress_bar(stage.name, total=1.0, initial=min(budget.spent(progress), 1.0), unit=None)
    settings = stage.optimisation
    showings = settings.showings if isinstance(settings, RenderedOptimisation) else 1
    drawn = batches(stage.make_batch, seed=seed, start=progress.steps, showings=showings)
    validated_at = progress.steps
    history: list[dict[str, float]] = []
    try:
        with bar, closing(drawn), single_threaded_helpers():
            while (spent := budget.spent(progress)) < 1:
                rate = rate_factor(stage.optimisation, progress.steps, spent)
                history.append(stepper.step(next(drawn), rate))
                progress = Progress(progress.steps + 1, time.monotonic() - started)
                finished = budget.spent(progress) >= 1
                if finished or progress.steps == 1 or len(history) == LOG_STEPS:
                    _report(history, progress.steps, rate, log, bar)
                    history.clear()
                bar.update(min(budget.spent(progress), 1.0) - bar.n)
                passed = int(VALIDATIONS * budget.spent(progress)) > int(VALIDATIONS * spent)
                if (
                    stage.validate
                    and passed
                    and progress.steps >= validated_at + MIN_VALIDATION_STEPS
                ):
                    validated_at, share = progress.steps, stage.validate(stepper.run)
                    bar.write(f"Step {validated_at}: {share:.0%} {stage.metric_name}", sys.stderr)
                    log.write(validated_at, {"validation": share})
                if finished or not saved_steps or progress.seconds > saved_at + CHECKPOINT_SECONDS:
                    stepper.check_weights()
                    if finished:
                        stepper.check_outputs(next(drawn))
                    save_checkpoint(checkpoint, stepper.variables, progress)
                    saved_steps, saved_at = progress.steps, progress.seconds
    except FloatingPointError as error:
        kept = f"The last good checkpoint, of step {saved_steps}, is kept in {checkpoint}. "
        raise TrainingError(
            f"training the {stage.name} diverged at step {progress.steps + 1}: {error}. "
            f"{kept if saved_steps else ''}Run again with a lower learning_rate"
            f"{', and with --overwrite if that fails too' if saved_steps else ''}"
        ) from error
    return progress


def training_device() -> str:
    return "GPU" if tf.config.list_physical_devices("GPU") else "CPU"


def training_policy() -> str:
    return "mixed_bfloat16" if training_device() == "CPU" and has_fast_bfloat16() else "float32"


def rate_factor(settings: Optimisation, step: int, spent: float) -> float:
    factors = {
        "cosine": 0.5 + 0.5 * math.cos(math.pi * spent),
        "hold": min(1.0, (1 - spent) / (1 - HOLD_SHARE)),
        "constant": 1.0,
    }
    return min(1.0, (step + 1) / (settings.warmup_steps + 1)) * factors[settings.schedule]


def _report(
    history: Sequence[Mapping[str, float]],
    step: int,
    rate: float,
    log: ScalarLog,
    bar: "tqdm[Never]",
) -> None:
    means = {name: float(np.mean([terms[name] for terms in history])) for name in history[0]}
    losses = {f"loss/{name}": x for name, x in {"total": sum(means.values()), **means}.items()}
    log.write(step, {**losses, "learning_rate_factor": rate})
    bar.set_postfix_str(f"step {step}, loss {sum(means.values()):.3f}", refresh=False)


class _Stepper:
    """The compiled training step, and all the state that it changes."""

    def __init__(self, stage: Stage) -> None:
        self._stage, settings = stage, stage.optimisation
        self._groups = []
        for backbone, rate in (
            (True, settings.backbone_learning_rate),
            (False, settings.learning_rate),
        ):
            weights = [
                weight
                for layer in stage.network.layers
                if layer.name.startswith(stage.backbone_prefixes) == backbone
                for weight in layer.trainable_weights
            ]
            if weights:
                optimiser = OPTIMISERS[settings.method](rate, weight_decay=settings.weight_decay)
                optimiser.exclude_from_weight_decay([w for w in weights if len(w.shape) == 1])
                optimiser.build(weights)
                self._groups.append((optimiser, rate, weights))
        self._compiled: Callable[..., dict[str, Tensor]] | None = None
        self._forward = tf.function(lambda x: stage.network(x, training=False), autograph=False)

    @property
    def variables(self) -> list[keras.Variable]:
        state = [variable for optimiser, _, _ in self._groups for variable in optimiser.variables]
        return [*self._stage.network.weights, *state]

    def step(self, batch: Mapping[str, Array], rate: float) -> dict[str, float]:
        if self._compiled is None:
            specs = {key: tf.TensorSpec((None, *a.shape[1:]), a.dtype) for key, a in batch.items()}
            specs["image"] = tf.TensorSpec(batch["image"].shape)
            self._compiled = tf.function(
                self._step, input_signature=[specs, tf.TensorSpec(())], autograph=False
            )
        try:
            terms = {name: float(value) for name, value in self._compiled(batch, rate).items()}
        except tf.errors.InvalidArgumentError as error:
            # The solvers in the pose loss and in SOAP raise on numbers that have blown up.
            if not re.search("invertible|decomposition|eigen", error.message, re.IGNORECASE):
                raise
            raise FloatingPointError("a matrix can no longer be solved") from error
        if not math.isfinite(sum(terms.values())):
            raise FloatingPointError("the loss is NaN or infinite")
        return terms

    def run(self, image: Array) -> dict[str, Array]:
        return {name: output.numpy()[0] for name, output in self._forward(image[None]).items()}

    def check_weights(self) -> None:
        """Kernels are saved at half precision, in which a huge one would be infinite."""
        kernels = (weight.numpy() for weight in self._stage.network.weights if weight.ndim > 1)
        if not all(np.abs(kernel).max() < MAX_VALUE for kernel in kernels):
            raise FloatingPointError("a weight is huge or not finite")

    def check_outputs(self, batch: Mapping[str, Array]) -> None:
        """Run the final weights in inference mode, which no training loss has checked."""
        outputs = self._stage.network(batch["image"][:1], training=False)
        if not all(np.abs(output).max() < MAX_VALUE for output in tf.nest.flatten(outputs)):
            raise FloatingPointError("the network's outputs are huge or not finite")

    def _step(self, batch: Mapping[str, Tensor], rate: Tensor) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            terms = self._stage.loss(self._stage.network(batch["image"], training=True), batch)
            total = tf.add_n(list(terms.values()))
        groups = tape.gradient(total, [weights for _, _, weights in self._groups])
        norm = tf.linalg.global_norm(tf.nest.flatten(groups))
        clip = MAX_GRADIENT_NORM / tf.maximum(norm, MAX_GRADIENT_NORM)
        for (optimiser, peak, weights), gradients in zip(self._groups, groups, strict=True):
            optimiser.learning_rate = peak * rate
            optimiser.apply([gradient * clip for gradient in gradients], weights)
        return terms
