"""The client of docs/picking.md empties a table through the real node."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import rclpy
import trimesh

from afpose_core.datasets import KnownObject
from afpose_core.geometry import Mesh
from afpose_core.geometry.symmetry_text import parse_symmetries
from afpose_core.models.conversions import import_meshes
from afpose_ros.harness.cell import Cell
from support import REPOSITORY
from support.poses import assert_near, pose_of
from support.scenes import eye, photograph
from support.synthetic import CAMERA

VIEW, POINTING_DOWN = eye(0.2, 1.0, 0.6), pose_of((180, 0, 0), (0, 0, 0.03))


def test_it_grasps_the_nearest_equivalent_and_skips_after_a_failure(start, tmp_path, monkeypatch):
    box = trimesh.creation.box((0.1, 0.06, 0.04))
    mesh = Mesh(np.array(box.vertices), np.array(box.faces))
    symmetries = parse_symmetries(["x:2", "y:2", "z:2"], mesh)
    part = KnownObject(1, "box", mesh, Path(), mesh.diameter, symmetries)
    model = import_meshes([part], tmp_path / "part_model").folder
    camera = VIEW.inverse()
    place = [*camera.translation.tolist(), *camera.as_quaternion_xyzw().tolist()]
    settings = {"continuous": False, "locate_timeout": 30.0, "order": "top", "camera_pose": place}
    cell = Cell(rig := start(model=str(model), **settings))
    cell.wait_until_ready()
    high, low = pose_of((0, 0, 30), (0.09, 0, 0.05)), pose_of((0, 0, -50), (-0.09, 0, 0.02))
    left, grasps = [high, low], []

    def try_to_pick(grasp):
        grasps.append(grasp)
        if len(grasps) > 1:
            left.remove(high if grasp.translation[0] > 0 else low)
        return len(grasps) > 1

    robot = SimpleNamespace(
        gripper_pose=lambda: POINTING_DOWN,
        trigger_camera=lambda: cell.capture(
            *photograph(VIEW, left, mesh=mesh), CAMERA, next(rig.stamps)
        ),
        try_to_pick=try_to_pick,
    )
    monkeypatch.setitem(sys.modules, "my_robot", robot)
    monkeypatch.setattr(sys, "argv", ["client", "--ros-args", "-r", f"__ns:={rig.namespace}"])
    monkeypatch.chdir(tmp_path)
    manual = (REPOSITORY / "docs" / "picking.md").read_text()
    (program,) = re.findall(r"```python\n(.*?)```", manual, re.S)
    try:
        exec(program, {})
    finally:
        rclpy.try_shutdown()
    for grasp, truth in zip(grasps, (high, low, high), strict=True):
        assert_near(grasp, truth @ POINTING_DOWN, mm=3, degrees=2)
