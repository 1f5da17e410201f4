"""Shapes on a table, filmed by a simulated RGB-D camera that is carried around them."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import trimesh
from scipy.spatial import KDTree

from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import nearest_rotation, rotation_from_axis_angle
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.observation import Observation
from afpose_core.render.demo_part import demo_part
from afpose_core.render.rasteriser import rasterise
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.rendering import Surfaces
from afpose_ros.bags import writing
from afpose_ros.messages import SECOND

VGA = Camera(580, 580, 319.5, 239.5, (640, 480))
# At 0.5 m, its noise is 1 mm. Surfaces that it sees at a grazing angle give no reading.
SENSOR = DepthSensor(noise=0.004, grain=1.0, raggedness=0.5, warp=0.001, weakest=0.12)
TOWARDS_LIGHT = np.array([0.3, -0.4, 0.87])


def solid(colour, *pieces):
    """Join trimesh's pieces, in mm, into a mesh of one colour."""
    whole = trimesh.util.concatenate(pieces)
    colours = np.tile(np.array(colour, np.uint8), (len(whole.vertices), 1))
    return Mesh(np.array(whole.vertices) / 1000, np.array(whole.faces), colours)


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def ring(radius, thickness, place):
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    return trimesh.creation.torus(radius, thickness, transform=upright).apply_translation(place)


def shapes():
    revolve = trimesh.creation.revolve
    cup = revolve([(0, 0), (40, 0), (40, 95), (36, 95), (36, 7), (0, 7)], sections=48)
    handle = [box((38, -7, z), (68, 7, z + 7)) for z in (20, 73)]
    bowl = [(0, 0), (35, 0), (65, 25), (80, 60), (77, 60), (62, 27), (34, 6), (0, 6)]
    walls = box((-60, -1, 0), (60, 1, 70)), box((-60, -1, 0), (-58, 45, 70))
    return {
        "bracket": demo_part(),
        "sheet": solid((170, 175, 185), *walls, box((58, -30, 0), (60, 1, 40))),
        "mug": solid((200, 40, 40), cup, *handle, box((62, -7, 20), (69, 7, 80))),
        "carton": solid((190, 150, 90), box((-80, -30, 0), (80, 30, 110))),
        "bowl": solid((60, 160, 90), revolve(bowl, sections=48)),
        "ring": solid((230, 200, 50), ring(45, 6, (0, 0, 58)), box((-25, -20, 0), (25, 20, 12))),
    }


@dataclass(frozen=True, eq=False)
class Orbit:
    """A camera that goes `degrees` around `mesh` in `count` frames, rising, falling and shaking.

    `others` stand on the table too, which is plain or `printed`. A grey `sheet` lies in its
    middle, at 2 mm a pixel.
    """

    mesh: Mesh
    count: int = 120
    degrees: float = 360
    distance: float = 0.5
    printed: bool = False
    sheet: np.ndarray | None = None
    sensor: DepthSensor = SENSOR
    others: tuple[Mesh, ...] = ()
    camera: Camera = VGA
    seed: int = 0

    def pose(self, number):
        """Return `camera_from_table`."""
        angle, rng = np.radians(self.degrees) * number / self.count, self._rng(number)
        rotation = orbit_rotation(0.4 + self.seed + angle, 0.7 + 0.3 * np.sin(2 * angle))
        steady = Pose(rotation, (0, 0, self.distance) - rotation @ self.mesh.centre)
        sway = 0.04 * np.sin(np.array([3, 5, 2]) * angle) + rng.normal(0, 0.002, 3)
        return Pose(rotation_from_axis_angle(sway), rng.normal(0, 0.0005, 3)) @ steady

    def frame(self, number):
        """Return an observation, with the true motion as its `fixed_from_camera`."""
        pose, rng = self.pose(number), self._rng(number)
        ways, eye = self._rays @ pose.rotation.astype(np.float32), pose.inverse().translation
        depth = -np.float32(eye[2]) / np.minimum(ways[..., 2], np.float32(-1e-6))
        places = (eye[:2] + ways[..., :2] * depth[..., None]).astype(np.float32)
        image = cv2.remap(self._table, places * 500 + 300, None, cv2.INTER_LINEAR)
        depth[(np.abs(places[..., 0]) > 0.6) | (np.abs(places[..., 1]) > 0.6)] = np.inf
        facing = np.tile(pose.rotation[:, 2].astype(np.float32), (*depth.shape, 1))
        for mesh in (self.mesh, *self.others):
            raster = rasterise(mesh, pose, self.camera)
            nearer = raster.depth[raster.mask] < depth[raster.mask]
            pixels = tuple(np.argwhere(raster.mask)[nearer].T)
            normals = raster.interpolate(mesh.corner_normals)[nearer]
            light = 0.45 + 0.55 * (normals @ TOWARDS_LIGHT).clip(0)
            image[pixels] = raster.interpolate(mesh.colours, mesh.faces)[nearer] * light[:, None]
            depth[pixels], facing[pixels] = raster.depth[pixels], normals @ pose.rotation.T
        image = cv2.add(image, rng.integers(0, 5, image.shape, np.uint8))
        # In the sensor's infrared light, all is matt and of one grey.
        albedo, finish = np.full(image.shape, 0.5, "f"), np.zeros((*depth.shape, 2), "f")
        surfaces = Surfaces(np.where(depth < 3, depth, 0), None, facing, albedo, finish)
        sensed = self.sensor.measure(surfaces, self.camera, rng).round(3)
        seen = Observation.from_image(image, self.camera, stamp=1 + number / 30, depth=sensed)
        return replace(seen, fixed_from_camera=pose.inverse())

    def _rng(self, number):
        return np.random.default_rng([self.seed, number])

    @cached_property
    def _rays(self):
        rays = self.camera.unproject(self.camera.pixel_grid())
        return (rays / rays[..., 2:]).astype(np.float32)

    @cached_property
    def _table(self):
        """The table's top, 1.2 m square, at 2 mm a pixel."""
        table, rng = np.full((600, 600, 3), 150, np.uint8), self._rng(0)
        for _ in range(500 * self.printed):
            corner, colour = rng.integers(0, 600, 2), rng.integers(30, 230, 3).tolist()
            cv2.rectangle(table, corner, corner + rng.integers(5, 30, 2), colour, -1)
        if self.sheet is not None:
            top, left = 300 - np.array(self.sheet.shape) // 2
            table[top:, left:][: len(self.sheet), : self.sheet.shape[1]] = self.sheet[::-1, :, None]
        return table


def write_recording(path, observations, total, *, tf=False):
    """Write a bag. With `tf`, each frame's `fixed_from_camera` is in TF, from the frame `table`."""

    def frames():
        for number, seen in enumerate(observations):
            header = writing.header_message(stamp := SECOND + number * SECOND // 30)
            messages = {writing.INFO_TOPIC: writing.info_message(header, seen.camera)}
            if tf:
                parent, pose = writing.header_message(stamp, "table"), seen.fixed_from_camera
                link = writing.BUILDER.transform_stamped(parent, header.frame_id, pose)
                messages["/tf"] = writing.message("tf2_msgs/TFMessage", [link])
            if seen.depth:
                messages[writing.DEPTH_TOPIC] = writing.depth_message(header, seen.depth.metres)
            yield stamp, messages | {writing.IMAGE_TOPIC: writing.image_message(header, seen.image)}

    writing.write_bag(path, frames(), total)
    return path


def disturbed(seen, rng, *, metres=0.001, degrees=0.1):
    """Give the camera's pose a random error, with these standard deviations on each axis."""
    turn = rotation_from_axis_angle(rng.normal(0, np.radians(degrees), 3))
    error = Pose(turn, rng.normal(0, metres, 3))
    return replace(seen, fixed_from_camera=seen.fixed_from_camera @ error)


def alignment(scan, true_poses):
    """Return `true_from_scan`: the mean of what the fused frames' true poses, by number, say."""
    each = [true_poses[number].inverse() @ pose for number, pose in scan.poses.items()]
    rotation = nearest_rotation(np.mean([pose.rotation for pose in each], axis=0))
    return Pose(rotation, np.mean([pose.translation for pose in each], axis=0))


def distances(points, mesh):
    """Return each point's distance from 200,000 samples of a mesh. That errs a little high."""
    return KDTree(mesh.sample_points(200_000)).query(points)[0]


def seen_points(mesh, count=4000):
    return Mesh(mesh.vertices, mesh.faces[~mesh.guessed_faces]).sample_points(count)
