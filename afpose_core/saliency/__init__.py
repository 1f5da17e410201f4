"""Where a network looked."""

from typing import Literal, get_args

Method = Literal[
    "grad-cam", "detector-grad-cam", "input-gradient", "occlusion", "lime", "kernel-shap"
]
METHODS: tuple[Method, ...] = get_args(Method)

POSE_TASKS = ("rotation", "translation")
# `refiner` is the whole pose, as that network made it.
TASKS = (*POSE_TASKS, "refiner")
