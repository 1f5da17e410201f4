import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.files.images import read_mask
from afpose_core.markers.batch.datasets import MarkedDataset, inpaint_dataset
from afpose_core.markers.inpainters.local import LocalInpainter
from afpose_core.markers.removal.fills import Refiller, fill_path
from afpose_core.training.efficientpose.examples import WholeFrames
from afpose_core.training.settings import Augmentation
from support.synthetic import BOARD, CAMERA, write_board_dataset

STILL = Augmentation(roll_deg=0, pan_deg=0, scale=(1, 1), crop_probability=0)


def test_training_repaints_what_inpaint_painted_and_nothing_else(tmp_path):
    source = write_board_dataset(tmp_path / "source", count=2)
    inpaint_dataset(MarkedDataset(source, board=BOARD), tmp_path / "clean", LocalInpainter())
    old, new = (load_dataset(tmp_path / name, split="train") for name in ("source", "clean"))
    before, after = old.frames[0].read_image(), new.frames[0].read_image()
    mask = read_mask(fill_path(new.frames[0].image_path))
    assert np.array_equal(before[~mask], after[~mask])
    rng, draw = np.random.default_rng(0), WholeFrames(new, CAMERA, STILL)
    images = [draw(rng).image for _ in range(6)]
    assert all(np.array_equal(image[~mask], after[~mask]) for image in images)
    assert len({image[mask].tobytes() for image in images}) >= 5
    assert Refiller()(before, old.frames[0].image_path, rng) is before
