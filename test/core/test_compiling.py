"""An install that cannot be written to, for a user without a home."""

import os
import shutil
import subprocess
import sys

import pytest

from afpose_core.private_folders import private_folder
from support import REPOSITORY

PROGRAM = """
import sys
{first}
import afpose_core.compiling
from afpose_core.geometry import cloud_images
assert cloud_images.__file__.startswith(sys.argv[1])
print(getattr(cloud_images._splat._cache, "cache_path", None))
"""
NOWHERE = """
import pathlib
def refuse(*_, **__): raise PermissionError
pathlib.Path.mkdir = refuse
"""


@pytest.mark.parametrize("first", ["", "import numba", NOWHERE], ids=["plain", "late", "nowhere"])
def test_compiled_code_imports_in_a_read_only_install(tmp_path, first):
    ignored = shutil.ignore_patterns("__pycache__")
    site = shutil.copytree(REPOSITORY / "afpose_core", tmp_path / "afpose_core", ignore=ignored)
    # A file in a folder's place stops even root.
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    environment = {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM.format(first=first), site]
    where = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert where.startswith("None" if first == NOWHERE else f"{tmp_path}/afpose-{os.getuid()}/")


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.private_folders.SHARED_FOLDERS", ())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    private_folder("numba").parent.chmod(0o777)
    assert private_folder("numba") is None
