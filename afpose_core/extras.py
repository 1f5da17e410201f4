"""The optional parts of an installation, and asking for one that is missing."""

from importlib.util import find_spec
from typing import Literal

from afpose_core.errors import MissingExtraError

Extra = Literal["train", "saliency", "gemini", "study"]

_SALIENCY = ("tensorflow", "keras")
_TRAIN = (*_SALIENCY, "tensorboard", "huggingface_hub", "h5py")
MODULES: dict[Extra, tuple[str, ...]] = {
    "saliency": _SALIENCY,
    "train": _TRAIN,
    "study": (*_TRAIN, "distributed", "matplotlib"),
    "gemini": ("google.genai", "tenacity"),
}


def has_extra(extra: Extra) -> bool:
    """Tell whether an extra's libraries are there, without loading them."""
    try:
        return all(map(find_spec, MODULES[extra]))
    except ModuleNotFoundError:
        return False


def require_extra(extra: Extra, needed_by: str) -> None:
    if not has_extra(extra):
        raise MissingExtraError(
            f"{needed_by} needs the `{extra}` extra: run pip install 'afpose_ros[{extra}]'"
        )
