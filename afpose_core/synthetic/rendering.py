"""Drawing a scene exactly: its depth, its light and shadows, and how much of each item shows."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.render.lighting import KEY_LAMPS
from afpose_core.render.rasteriser import rasterise
from afpose_core.synthetic.scene import Item, Scene
from afpose_core.synthetic.solids import joined, transformed

GAMMA = 2.2
SHADOW_PIXELS, LAMP_RADII = 448, 200.0
# Colour is drawn this much larger and then shrunk, which smooths its edges.
OVERSAMPLING = 1.5


@dataclass(frozen=True, eq=False)
class Surfaces:
    """What each pixel sees, as images. Where it sees nothing, `depth` is 0 and `owners` is -1.

    `owners` counts the scene's items and then its backdrop. `normals` are in the camera's frame,
    and face it. `albedo` is linear RGB from 0 to 1, and `finish` holds gloss and metal.
    """

    depth: Array
    owners: Array
    normals: Array
    albedo: Array
    finish: Array


class SceneRenderer:
    """Draws one scene from any `view`, which is `camera_from_world`. Cameras must be pinholes."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._items = scene, (*scene.items, *scene.backdrop)
        meshes = [transformed(item.mesh, item.pose) for item in self._items]
        self._mesh = joined(*meshes)
        self._owners = np.repeat(np.arange(len(meshes)), [len(mesh.faces) for mesh in meshes])
        self._normals = np.concatenate(
            [item.mesh.corner_normals @ item.pose.rotation.T.astype("f") for item in self._items]
        )
        self._coordinates = np.vstack([_coordinates(mesh) for mesh in meshes])
        casters = self._mesh.faces[self._owners < len(scene.items)]
        self._lamp_axes, self._shadow_maps = _shadow_maps(Mesh(self._mesh.vertices, casters), scene)

    def surfaces(self, view: Pose, camera: Camera) -> Surfaces:
        raster = rasterise(self._mesh, view, camera)
        owners = self._owners[raster.faces]
        materials = [item.material for item in self._items]
        colours = np.array([one.colour for one in materials]).clip(0, 255).astype(np.uint8)[owners]
        coordinates = raster.interpolate(self._coordinates, self._mesh.faces)
        for index, item in enumerate(self._items):
            if item.mesh.texture is not None:
                own = np.flatnonzero(owners == index)
                colours[own] = item.mesh.texture.sample(coordinates[own])

        def as_image(values: Array, empty: int = 0) -> Array:
            if len(values) == raster.mask.size:
                return values.reshape(*raster.mask.shape, *values.shape[1:])
            image = np.full((*raster.mask.shape, *values.shape[1:]), empty, values.dtype)
            image[raster.mask] = values
            return image

        owners = as_image(owners, -1)
        normals = cv2.transform(as_image(raster.interpolate(self._normals)), view.rotation)
        linear = ((np.arange(256) / 255) ** GAMMA).astype("f")
        finishes = np.array([(one.gloss, one.metal) for one in materials], "f")
        albedo = cv2.LUT(as_image(colours), linear)
        return Surfaces(raster.depth, owners, normals, albedo, finishes.take(owners, axis=0))

    def radiance(self, view: Pose, camera: Camera) -> Array:
        """Return the linear RGB light that reaches each pixel. White in full light is about 1."""
        width, height = camera.known_size
        fine = camera.resized((round(width * OVERSAMPLING), round(height * OVERSAMPLING)))
        seen, light, eye = self.surfaces(view, fine), self._scene.light, view.inverse()
        to_maps = np.dstack([self._lamp_axes @ eye.rotation, self._lamp_axes @ eye.translation])
        radiance = _shade(
            *(seen.depth, seen.normals, seen.albedo, seen.finish),
            np.array([fine.fx, fine.fy, fine.cx, fine.cy]),
            *(light.directions @ eye.rotation, light.colours, light.ambient),
            *(to_maps, self._shadow_maps),
        )
        return np.asarray(cv2.resize(radiance, (width, height), interpolation=cv2.INTER_AREA))

    def visible_shares(self, view: Pose, camera: Camera, seen: Surfaces) -> list[float]:
        """Return how much of each item's silhouette is in the image and not hidden."""
        counts = np.bincount(seen.owners.ravel() + 1, minlength=len(self._items) + 1)[1:]
        return [
            min(1.0, float(count) / _silhouette_pixels(item, view, camera)) if count else 0.0
            for item, count in zip(self._scene.items, counts, strict=False)
        ]


def _coordinates(mesh: Mesh) -> Array:
    return np.zeros((len(mesh.vertices), 2)) if mesh.texture is None else mesh.texture.coordinates


def _silhouette_pixels(item: Item, view: Pose, camera: Camera) -> int:
    pose, size = view @ item.pose, np.array(camera.known_size)
    pixels = np.nan_to_num(camera.project(pose.apply(item.mesh.hull))).clip(-size, 2 * size)
    left, top = np.floor(pixels.min(axis=0)).astype(int).tolist()
    width, height = (np.ptp(pixels, axis=0).astype(int) + 3).tolist()
    crop = camera.cropped(left, top, (width, height))
    return max(1, int(rasterise(item.mesh, pose, crop).mask.sum()))


def _shadow_maps(casters: Mesh, scene: Scene) -> tuple[Array, Array]:
    """Return each lamp's axes (lamps, 3, 3) and depths along them, both in its map's pixels."""
    scale, far = SHADOW_PIXELS / (2 * scene.radius), LAMP_RADII * scene.radius
    middle = SHADOW_PIXELS / 2 - 0.5
    camera = Camera(scale * far, scale * far, middle, middle, (SHADOW_PIXELS, SHADOW_PIXELS))
    axes = np.array([rotation_towards(-direction).T for direction in scene.light.directions])
    poses = [Pose(rotation, np.array([0, 0, far])) for rotation in axes]
    depths = np.array([rasterise(casters, pose, camera).depth for pose in poses])
    return axes * scale, np.where(depths > 0, (depths - far) * scale, 1e9).astype("f")


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _shade(
    depth: Array,
    normals: Array,
    albedo: Array,
    finish: Array,
    intrinsics: Array,
    lamps: Array,
    colours: Array,
    ambient: float,
    to_maps: Array,
    shadow_maps: Array,
) -> Array:
    radiance = np.full(albedo.shape, 0.05, np.float32)
    fx, fy, cx, cy = intrinsics
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            if z == 0:
                continue
            x, y = (column - cx) / fx * z, (row - cy) / fy * z
            nx, ny, nz = normals[row, column, 0], normals[row, column, 1], normals[row, column, 2]
            distance = np.sqrt(x * x + y * y + z * z)
            towards = 2 * (nx * x + ny * y + nz * z)
            rx, ry, rz = x - towards * nx, y - towards * ny, z - towards * nz
            gloss, metal = finish[row, column, 0], finish[row, column, 1]
            red = green = blue = ambient * (1 - 0.5 * metal)
            shine = 0.0
            for lamp in range(len(lamps)):
                facing = nx * lamps[lamp, 0] + ny * lamps[lamp, 1] + nz * lamps[lamp, 2]
                if facing <= 0:
                    continue
                # Neighbouring pixels look up different places, which softens a shadow's edge.
                soft = 0.7 if lamp < KEY_LAMPS else 1.6
                du = soft * ((column + 2 * row + lamp) % 3 - 1)
                dv = soft * ((column + row + lamp // 3) % 3 - 1)
                m = to_maps[lamp]
                u = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3] + SHADOW_PIXELS / 2 + du
                v = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3] + SHADOW_PIXELS / 2 + dv
                reach = 1.0
                if 0 <= u < SHADOW_PIXELS and 0 <= v < SHADOW_PIXELS:
                    w = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
                    # A slanted surface needs more slack to stay out of its own shadow.
                    slack = 0.5 + 1.4 * (soft + 0.5) * min(np.sqrt(max(1 / facing**2 - 1, 0)), 4.0)
                    behind = w - shadow_maps[lamp, int(v), int(u)] - slack
                    reach = min(1.0, max(0.0, 1 - behind))
                mirrored = (
                    rx * lamps[lamp, 0] + ry * lamps[lamp, 1] + rz * lamps[lamp, 2]
                ) / distance
                wide = max(mirrored, 0.0) ** 8
                lit = reach * (facing * (1 - metal) + 5 * metal * wide)
                red, green = red + lit * colours[lamp, 0], green + lit * colours[lamp, 1]
                blue += lit * colours[lamp, 2]
                shine += reach * gloss * colours[lamp, 1] * (0.08 * wide + 0.9 * wide**8)
            radiance[row, column, 0] = albedo[row, column, 0] * red + shine
            radiance[row, column, 1] = albedo[row, column, 1] * green + shine
            radiance[row, column, 2] = albedo[row, column, 2] * blue + shine
    return radiance
