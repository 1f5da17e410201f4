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
KERNEL = """
import numba
from afpose_core.constants import VALUE
@numba.njit(cache=True)
def value(): return VALUE
print(value(), "loaded" if value.stats.cache_hits else "compiled")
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


def test_an_installs_kernels_serve_from_another_cache_until_its_source_changes(tmp_path):
    (site := tmp_path / "afpose_core").mkdir()
    for name in ("__init__.py", "compiling.py", "private_folders.py"):
        shutil.copy(REPOSITORY / "afpose_core" / name, site)
    (site / "kernel.py").write_text(KERNEL)

    def run(first="", **environment):
        program = f"import afpose_core.compiling as c; {first}\nimport afpose_core.kernel"
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (site / "constants.py").write_text("VALUE = 1")
    assert run("c.delete_outdated_kernels()") == ["1", "compiled"]
    assert run(NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["1", "loaded"]
    (site / "constants.py").write_text("VALUE = 20")
    assert run("c.delete_outdated_kernels()") == ["20", "compiled"]
    assert run(NUMBA_CACHE_DIR=str(tmp_path / "cache")) == ["20", "loaded"]


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.private_folders.SHARED_FOLDERS", ())
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    private_folder("numba").parent.chmod(0o777)
    assert private_folder("numba") is None
