import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from afpose_core.datasets import load_dataset
from afpose_core.inference.estimator import PoseEstimator
from afpose_ros.cli.main import main
from support import CAT_MODEL, PAPER_MODEL
from support.synthetic import write_board_dataset

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """Lock a folder by its name. Parallel workers share it, so what it holds is made only once."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    @contextmanager
    def locked(name):
        with FileLock(root / f"{name}.lock"):
            (root / name).mkdir(exist_ok=True)
            yield root / name

    return locked


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    # Hugging Face's cache stays the user's, so that ImageNet weights are fetched only once.
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    with shared_folder("cache") as folder:
        os.environ["XDG_CACHE_HOME"] = str(folder)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("AFPOSE_TEST_DATA"):
        pytest.skip("needs real data: set AFPOSE_TEST_DATA, as docs/development.md describes")
    return Path(os.environ["AFPOSE_TEST_DATA"])


@pytest.fixture(scope="session")
def cat_frames(data):
    return load_dataset(data / "linemod", split="test")


@pytest.fixture(scope="session")
def cat_estimator():
    return PoseEstimator.load(CAT_MODEL)


@pytest.fixture(scope="session")
def paper_estimator():
    return PoseEstimator.load(PAPER_MODEL)


@pytest.fixture(scope="session")
def board_dataset(tmp_path_factory):
    """A BOP dataset of the demo part on a tilted, offset ArUco board. Do not change it."""
    return write_board_dataset(tmp_path_factory.mktemp("board") / "dataset")


@pytest.fixture(scope="session")
def small_cat(data, tmp_path_factory):
    """The cat's dataset, cut down to 6 training and 10 test frames. Do not change it."""
    root, source = tmp_path_factory.mktemp("cat") / "linemod", data / "linemod" / "data" / "06"
    scene = root / "data" / "06"
    (scene / "rgb").mkdir(parents=True)
    (scene / "depth").symlink_to(source / "depth")
    (root / "models").symlink_to(data / "linemod" / "models")
    for name in ("gt.yml", "info.yml"):
        (scene / name).write_bytes((source / name).read_bytes())
    for split, step in (("train", 30), ("test", 50)):
        numbers = (source / f"{split}.txt").read_text().split()[::step]
        (scene / f"{split}.txt").write_text("\n".join(numbers))
        for number in numbers:
            (scene / "rgb" / f"{number}.jpg").symlink_to(source / "rgb" / f"{number}.jpg")
    return root


@pytest.fixture
def afpose(capsys):
    """Run the command, check its exit status, and return what it printed."""

    def run(*words, status=0):
        capsys.readouterr()
        actual = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert actual == status, err
        if status:
            assert err.splitlines()[-1].startswith("afpose: error: ")
        return err.splitlines()[-1] if status else out

    return run
