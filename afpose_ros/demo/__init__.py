"""Rendered frames through the real node: a stream, with the model in `model/`, or a bin."""

from pathlib import Path

MODEL, NAME = Path(__file__).with_name("model"), "bracket"
