import numpy as np

from afpose_core.evaluation.scoring.worst_frames import WorstFrames


def test_misses_leave_room_for_the_worst_estimates():
    worst = WorstFrames()
    for number in range(20):
        worst.offer(np.inf, "missed", np.zeros((2, 2, 3), np.uint8))
        worst.offer(number, str(number), np.zeros((2, 2, 3), np.uint8))
    assert [caption for caption, _ in worst.pictures()] == ["missed"] * 4 + ["19", "18", "17", "16"]
