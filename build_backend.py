"""Setuptools' build, with afpose's own libraries at hand, since a wheel's build runs afpose."""

from pathlib import Path

from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings=None):
    lines = Path("requirements.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]
