"""Where a network looked."""

from typing import Literal, get_args

Method = Literal["grad-cam", "input-gradient", "occlusion", "lime", "kernel-shap"]
METHODS: tuple[Method, ...] = get_args(Method)

DETECTOR_TASKS = ("rotation", "translation")
TASKS = (*DETECTOR_TASKS, "refiner")
