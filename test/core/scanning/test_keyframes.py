import numpy as np

from afpose_core.geometry import Pose
from afpose_core.scanning.keyframes import MAX_KEYFRAMES, PosedFrame, add_keyframe


def test_a_long_recording_keeps_few_frames_and_a_pause_crowds_none_out():
    angles = np.concatenate([np.zeros(500), np.linspace(0, 2 * np.pi, 400), np.full(500, 1.0)])
    keyframes = []
    for number, angle in enumerate(angles):
        place = np.array([np.cos(angle), np.sin(angle), 1])
        add_keyframe(keyframes, PosedFrame(number, None, Pose(np.eye(3), place)))
        assert len(keyframes) <= MAX_KEYFRAMES
    kept = np.sort(angles[[frame.number for frame in keyframes]])
    assert keyframes[0].number == 0
    assert np.diff(kept, append=2 * np.pi).max() < 2.5 * 2 * np.pi / MAX_KEYFRAMES
