import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from afpose_core.evaluation.metrics import rotation_error, translation_error
from afpose_core.geometry import Pose


def random_pose(seed):
    rng = np.random.default_rng(seed)
    return Pose.from_quaternion_xyzw(
        rng.normal(size=4), rng.uniform((-0.2, -0.2, 0.6), (0.2, 0.2, 1.5))
    )


poses = st.integers(0, 2**32).map(random_pose)


def pose_of(degrees=(0, 0, 0), position=(0, 0, 1)):
    return Pose(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.array(position, float))


def assert_near(estimate, truth, *, mm, degrees):
    assert translation_error(estimate, truth) * 1000 < mm
    assert np.degrees(rotation_error(estimate, truth)) < degrees
