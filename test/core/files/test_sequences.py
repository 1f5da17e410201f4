import cv2
import numpy as np
import pytest

from afpose_core.errors import AfposeError
from afpose_core.files.sequences import find_frames


@pytest.fixture
def create(tmp_path):
    """Write 8-bit pictures and 16-bit depth, and return the paths."""

    def create(pictures=(), depths=()):
        for names, kind in ((pictures, np.uint8), (depths, np.uint16)):
            for path in (tmp_path / name for name in names):
                path.parent.mkdir(exist_ok=True)
                if path.suffix == ".npy":
                    np.save(path, np.ones((4, 4)))
                else:
                    cv2.imwrite(str(path), np.ones((4, 4), kind))
        return [tmp_path / name for name in pictures], [tmp_path / name for name in depths]

    return create


@pytest.mark.parametrize(
    ("picture", "depth"),
    [
        ("frame-{:06}.color.png", "frame-{:06}.depth.png"),
        ("color_{:04}.jpg", "depth_{:04}.png"),
        ("rgb/{}.png", "depth/{:06}.tiff"),
        ("{}.png", "{}.npy"),
        ("Color/cam1_{:03}_rgb8.JPG", "Depth/cam2_{:03}_z16.png"),
    ],
)
def test_a_folder_gives_its_frames_in_natural_order(create, tmp_path, picture, depth):
    pictures, depths = create(*([one.format(n) for n in (1, 2, 10)] for one in (picture, depth)))
    (tmp_path / "._1.png").write_bytes(b"from macOS")
    expected = list(zip(pictures, depths, strict=True))
    assert find_frames([tmp_path]) == expected
    assert find_frames(pictures[::-1], depths[0].parent) == expected[::-1]
    assert find_frames(pictures[1:2], depths[0].parent) == expected[1:2]
    assert find_frames(pictures + depths) == expected


def test_masks_beside_colour_and_depth_are_left_out(create, tmp_path):
    pictures, depths = create(["01-color.png", "01-label.png"], ["01-depth.png"])
    assert find_frames([tmp_path]) == find_frames([tmp_path], tmp_path) == [(pictures[0], *depths)]


def test_previews_and_matrices_in_a_folder_are_no_frames(create, tmp_path):
    pictures, depths = create(["a/1.png", "a/1_depth_vis.png"], ["a/1_depth.png", "a/1_pose.npy"])
    assert find_frames([tmp_path / "a"]) == [(pictures[0], depths[0])]
    _, depths = create(depths=["b/depth_1.npy", "b/K.npy"])
    assert find_frames([tmp_path / "b"]) == [(None, depths[0])]


def test_depth_that_pairs_with_no_image_is_mentioned(create, tmp_path, caplog):
    pictures, _ = create(["rgb/1305031102.175304.png"], ["depth/1305031102.160407.png"])
    assert find_frames([tmp_path]) == [(pictures[0], None)]
    assert "Not using" in caplog.text


def test_a_missing_depth_file_costs_only_its_own_frame(create, tmp_path):
    pictures, depths = create(["a_1.jpg", "a_2.jpg"], ["d/a_1.png", "d/a_1.npy", "d/b_2.png"])
    assert find_frames(pictures, tmp_path / "d") == [(pictures[0], depths[0]), (pictures[1], None)]


def test_one_image_takes_one_depth_file_of_any_name(create):
    pictures, depths = create(["photo.jpg"], ["z.png"])
    assert find_frames(pictures, depths[0]) == [(*pictures, *depths)]


def test_sixteen_bits_are_a_picture_unless_something_says_depth(create, tmp_path):
    _, (plain, named, inside) = create(depths=["0.png", "x/depth_0.png", "depth/0.png"])
    assert find_frames([plain]) == [(plain, None)]
    assert find_frames([plain], needs_depth=True) == [(None, plain)]
    assert find_frames([plain], tmp_path) == [(None, plain)]
    assert find_frames([named]) == [(None, named)]
    assert find_frames([inside.parent]) == [(None, inside)]


@pytest.mark.parametrize(
    ("pictures", "depths", "fault"),
    [
        (["a.jpg"], ["d/b.png"], "holds no depth"),
        (["1.jpg"], ["d/left_1.png", "d/right_1.png"], "could be .*left_1.png or"),
        (["left_1.jpg", "right_1.jpg"], ["d/z_1.png"], "could be the depth of"),
    ],
)
def test_files_that_cannot_be_paired_are_named(create, tmp_path, pictures, depths, fault):
    with pytest.raises(AfposeError, match=fault):
        find_frames(create(pictures, depths)[0], tmp_path / "d")
