"""Real type support for the message packages that have no wheels."""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
# In the wheels, these targets name folders of the computer that built them.
find_package(action_msgs REQUIRED)
foreach(package geometry_msgs std_msgs builtin_interfaces action_msgs service_msgs
    unique_identifier_msgs)
  set_target_properties(${{package}}::${{package}}__rosidl_generator_py PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "" INTERFACE_LINK_LIBRARIES "")
endforeach()
# rclpy needs no C++ type support, which is the slowest to build.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")
file(GLOB messages RELATIVE ${{CMAKE_CURRENT_SOURCE_DIR}} msg/*.msg action/*.action)
rosidl_generate_interfaces({name} ${{messages}} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>For tests</description>
  <maintainer email="maintainers@afpose.example">The afpose project</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""


def colcon(workspace, *arguments):
    """Run `colcon build` inside this virtual environment, and return the install folder."""
    prefixes = dict.fromkeys(("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"), sys.prefix)
    environment = prefixes | dict(os.environ)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", "colcon", "build", *arguments]
    result = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return workspace / "install"


def build_messages(workspace):
    """Build the message packages, unless that is done, and return their install folder."""
    if (workspace / "install").exists():
        return workspace / "install"
    for name in ("tf2_msgs", "vision_msgs", "object_recognition_msgs"):
        package = shutil.copytree(
            Path(__file__).with_name("messages") / name, workspace / "src" / name
        )
        (package / "CMakeLists.txt").write_text(CMAKE.format(name=name))
        (package / "package.xml").write_text(MANIFEST.format(name=name))
    return colcon(workspace, "--merge-install", "--cmake-args", "-DBUILD_TESTING=OFF")


def load_messages(install):
    """Make them importable here, and return the environment that does so for another process."""
    # The loader's search path is fixed by now, but it finds a library that is loaded already.
    waiting = sorted(install.glob("lib/*.so"))
    for _ in range(len(waiting)):
        for library in list(waiting):
            with suppress(OSError):
                ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
                waiting.remove(library)
    sys.path.append(str(next(install.glob("lib/python*/site-packages"))))
    added = {
        "PYTHONPATH": next(install.glob("lib/python*/site-packages")),
        "LD_LIBRARY_PATH": install / "lib",
    }
    return {
        key: os.pathsep.join(filter(None, [str(path), os.environ.get(key)]))
        for key, path in added.items()
    }
