import tracemalloc

import pytest

from afpose_core.errors import BagError
from afpose_ros.bags.timeline import BagTimeline
from afpose_ros.messages import SECOND
from afpose_ros.transforms import Transforms
from support.bags import tf_message
from support.poses import assert_near, pose_of

MS = 10**6


def test_a_chain_is_interpolated_and_only_within_the_tolerance():
    tree = Transforms()
    tree.add_tf(tf_message(0, "base", "camera", pose_of((0, 0, 90), (1, 0, 0))), static=True)
    tree.add_tf(tf_message(0, "world", "base", pose_of(position=(0, 0, 0))), static=True)
    tree.add_tf(tf_message(200, "world", "part", pose_of((0, 0, 20), (1, 2, 1))), static=False)
    tree.add_tf(tf_message(100, "world", "part", pose_of((0, 0, 0), (1, 1, 1))), static=False)
    for time, expected in (
        (150, pose_of((0, 0, -80), (1.5, 0, 1))),
        (250, pose_of((0, 0, -70), (2, 0, 1))),
    ):
        assert_near(tree.lookup("camera", "part", time, 60), expected, mm=1e-6, degrees=1e-5)
    assert tree.lookup("camera", "part", 261, 60) is None
    with pytest.raises(BagError, match="world -> part"):
        tree.require_link("camera", "cup")


def test_a_cameras_motion_is_interpolated_but_never_guessed_and_restarts_with_the_clock():
    tree = Transforms({"camera"}, history=10 * SECOND)
    for time, x in ((5000, 0), (5100, 1), (7000, 9)):
        tree.add_tf(
            tf_message(time * MS, "base", "camera", pose_of(position=(x, 0, 0))), static=False
        )
    assert tree.lookup("base", "camera", 5030 * MS).translation[0] == pytest.approx(0.3)
    assert tree.lookup("base", "camera", 6000 * MS) is None
    assert tree.lookup("base", "camera", 7010 * MS) is None
    tree.add_tf(tf_message(100 * MS, "base", "camera", pose_of()), static=False)
    assert tree.lookup("base", "camera", 5030 * MS) is None


def test_unrelated_and_old_transforms_take_no_memory():
    tree, messages = Transforms({"camera"}, history=SECOND), []
    for index in range(1000):
        messages += [tf_message(index * SECOND, "base", f, pose_of()) for f in ("wheel", "camera")]
    tracemalloc.start()
    for one in messages:
        tree.add_tf(one, static=False)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 100_000


@pytest.mark.parametrize(
    "stamps",
    [
        [10, 20, 30, 40],
        [10, 20, 10, 20],
        [0, 0, 0, 0],
        [7, 7, 7, 7],
        [10, 10, 20, 20],
        [0, 10, 0, 10],
    ],
)
def test_each_frame_gets_a_time_of_its_own_that_its_partners_share(stamps):
    stamps, recorded = (
        [stamp * 10 * MS for stamp in stamps],
        [(9000 + 100 * i) * MS for i in range(4)],
    )
    clock = BagTimeline(stamps, recorded)
    times = [clock.time(*pair) for pair in zip(stamps, recorded, strict=True)]
    assert times == sorted(set(times))
    for stamp, at, time in zip(stamps, recorded, times, strict=True):
        assert abs(clock.time(stamp, at - 10 * MS) - time) <= 10 * MS


def test_after_a_restart_partners_are_matched_by_stamp_however_late_the_images_are():
    stamps = [(1000 + 33 * (i % 30)) * MS for i in range(60)]
    recorded = [(5000 + 33 * i) * MS for i in range(60)]
    clock = BagTimeline(stamps, recorded)
    for stamp, at in zip(stamps, recorded, strict=True):
        assert clock.time(stamp, at - 120 * MS) == clock.time(stamp, at)
