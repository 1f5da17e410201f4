import os
from contextlib import ExitStack, closing
from importlib import import_module
from importlib.util import find_spec
from itertools import count

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from afpose_ros.harness.peer import Peer, isolate, node_process
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns
from support import DEMO_MODEL
from support.typesupport import build_messages, load_messages

NUMBERS = count()


@pytest.fixture(scope="session", autouse=True)
def own_domain():
    isolate()


@pytest.fixture(scope="session")
def built_messages(shared_folder):
    """The environment of a full ROS. Parallel workers share one build."""
    if find_spec("vision_msgs"):
        return {}
    with shared_folder("messages") as folder:
        return load_messages(build_messages(folder))


@pytest.fixture
def full_ros(built_messages, monkeypatch):
    """Let the nodes that a test starts import tf2_msgs and vision_msgs, and return the first."""
    for name, value in built_messages.items():
        monkeypatch.setenv(name, value)
    return import_module("tf2_msgs.msg")


@pytest.fixture
def namespace():
    return f"/test_{os.getpid()}_{next(NUMBERS)}"


class Rig(Peer):
    """A pose node in its own process, and the other end of its topics."""

    def __init__(self, namespace, log, **options):
        super().__init__(namespace, **options)
        self.namespace, self.log = namespace, log
        self.poses = self.listen(PoseStamped, "afpose/pose")
        self.stamps = count(SECOND, SECOND // 10)
        self.reports = self.listen(DiagnosticArray, "/diagnostics")

    def pose_at(self, stamp):
        found = [one.pose for one in self.poses if stamp_ns(one) == stamp]
        return pose_from_parts(found[-1].position, found[-1].orientation) if found else None

    def ask(self, image, camera, stamp):
        return self.repeat(lambda: self.send(image, camera, stamp), lambda: self.pose_at(stamp))

    def repeat(self, send, done, seconds=30):
        """Send again and again, as a camera does, until something comes back."""
        for _ in range(seconds * 2):
            send()
            if self.spin_until(done, 0.5):
                return done()
        pytest.fail(f"no answer from the node:\n{self.log.read_text()}")

    def values(self):
        status = self.status("")
        return {pair.key: pair.value for pair in status.values} if status else {}

    def set(self, name, value):
        change = Parameter(name, value=value).to_parameter_msg()
        request = SetParameters.Request(parameters=[change])
        return self.call(SetParameters, "set_parameters", request).results[0]

    def status(self, text):
        """Return the latest diagnostic status that holds a text, if any does."""
        own = (
            s
            for r in reversed(self.reports)
            for s in r.status
            if s.hardware_id.startswith(f"{self.namespace}/")
        )
        return next((status for status in own if text in status.message), None)

    def call(self, kind, service, request):
        client = self.node.create_client(kind, f"afpose/{service}")
        assert client.wait_for_service(30)
        # The service may not have discovered the way back yet.
        self.spin_until(lambda: False, 0.3)
        future = client.call_async(request)
        assert self.spin_until(future.done, 30)
        return future.result()


@pytest.fixture
def start(namespace, tmp_path):
    with ExitStack() as stack:

        def start(*arguments, image_qos=5, wait=True, **parameters):
            log, parameters = tmp_path / "node.log", {"model": str(DEMO_MODEL), **parameters}
            rig = stack.enter_context(closing(Rig(namespace, log, image_qos=image_qos)))
            rig.process = stack.enter_context(
                node_process("pose_node", namespace, parameters, log, *arguments)
            )
            if wait:
                rig.wait_for_node(rig.process, log)
            return rig

        yield start
