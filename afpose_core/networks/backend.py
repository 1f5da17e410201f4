"""Keras and TensorFlow, loaded quietly. Every module takes them from here."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import distributions
from pathlib import Path

__all__ = ["keras", "tf"]

STANDARD_ERROR = 2


@contextmanager
def _unheard() -> Iterator[None]:
    """TensorFlow's first lines come before it reads its log level, and from outside Python."""
    saved = os.dup(STANDARD_ERROR)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), STANDARD_ERROR)
    try:
        yield
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)


os.environ["KERAS_BACKEND"] = "tensorflow"
if platform.machine() == "x86_64":
    # oneDNN speeds TensorFlow 2.21 up, also without AVX-512, where it is off by default. In 2.22 it
    # can fall back on a reference convolution that is hundreds of times slower than TensorFlow's.
    _is_faster = any(one.version.startswith("2.21.") for one in distributions(name="tensorflow"))
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1" if _is_faster else "0")
with ExitStack() as _stack:
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
        _stack.enter_context(_unheard())
    import keras
    import tensorflow as tf

    # Looking for a GPU logs an error on a computer that has none.
    tf.config.list_physical_devices("GPU")
