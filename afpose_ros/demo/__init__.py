"""A rendered stream through the real node, with the model in `model/`."""

from pathlib import Path

MODEL = Path(__file__).with_name("model")
