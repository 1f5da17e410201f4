"""Time another library's search for a mesh in depth, for the table in docs/without-training.md.

Run it beside `open3d`, or with `opencv-contrib-python-headless` in place of afpose's OpenCV. Each
gets afpose's points of the mesh, and of the scene without its planes. afpose's solver fits what it
proposes, and the best of those counts.
"""

import time
from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.evaluation.metrics import add
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.clouds import Cloud
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.modalities.surface import SurfaceModality
from afpose_core.inference.proposers.point_pairs import _hypothesis
from afpose_core.matching.surface import SPACING, Surface
from afpose_core.observation import Observation
from afpose_core.render.simplify import simplified


def with_opencv(model, spacing):
    detector, rows = cv2.ppf_match_3d.PPF3DDetector(SPACING, SPACING), _rows(model)
    detector.trainModel(rows)

    def search(scene):
        width = np.linalg.norm(np.ptp(scene.points, axis=0))
        found = detector.match(_rows(scene), 1 / 10, spacing / width)[:10]
        return [one.pose for one in found]

    return search


def with_open3d(model, spacing):
    import open3d

    tools = open3d.pipelines.registration

    def described(cloud):
        points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.points))
        points.normals = open3d.utility.Vector3dVector(cloud.normals)
        near = open3d.geometry.KDTreeSearchParamHybrid(5 * spacing, 100)
        return points, tools.compute_fpfh_feature(points, near)

    ours, features = described(model)
    checks = [
        tools.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        tools.CorrespondenceCheckerBasedOnDistance(1.5 * spacing),
    ]

    def search(scene):
        theirs, others = described(scene)
        rough = tools.registration_ransac_based_on_feature_matching(
            ours, theirs, features, others, False, 1.5 * spacing, checkers=checks
        )
        method = tools.TransformationEstimationPointToPlane()
        return [
            tools.registration_icp(
                ours, theirs, spacing, rough.transformation, method
            ).transformation
        ]

    return search


def _rows(cloud):
    return np.hstack([cloud.points, cloud.normals]).astype(np.float32)


def main() -> None:
    peers = {"opencv": with_opencv, "open3d": with_open3d}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--step", type=int, default=18)
    parser.add_argument("--near", action="store_true", help="keep two diameters around the truth")
    arguments = parser.parse_args()
    dataset = load_dataset(arguments.dataset, split="train")
    (known,) = dataset.objects.values()
    mesh, spacing = simplified(known.mesh), SPACING * known.diameter
    cloud = Surface.from_mesh(
        Mesh(mesh.vertices - known.mesh.centre, mesh.faces), known.diameter
    ).cloud
    search = peers[arguments.peer](Cloud(cloud.points + known.mesh.centre, cloud.normals), spacing)
    body = Body(known.name, known.mesh.centre, known.diameter, mesh=known.mesh)
    modality = SurfaceModality(body, contours=True)
    passes, seconds = [], []
    for frame in dataset.frames[:: arguments.step]:
        scene = Cloud.from_depth(
            DepthImage(frame.read_depth(), frame.camera), spacing=spacing, farthest=1.5
        )
        scene = scene.without_planes(spacing=spacing, wider_than=known.diameter)
        if arguments.near:
            gaps = scene.points - frame.instances[0].pose.apply(known.mesh.centre)
            scene = scene[np.linalg.norm(gaps, axis=1) < known.diameter]
        started = time.process_time()
        found = search(scene)
        seconds.append(time.process_time() - started)
        seen = Observation.from_image(frame.read_image(), frame.camera, depth=frame.read_depth())
        fitted = (
            modality.update(seen, _hypothesis(body, body.centred(Pose.from_matrix(x))))
            for x in found
        )
        truth = frame.instances[0].pose
        errors = [add(body.uncentred(x.pose), truth, mesh.vertices) for x in fitted if not x.reason]
        passes.append(min(errors, default=np.inf) < 0.1 * known.diameter)
    print(f"{sum(passes)} of {len(passes)} pass ADD, in {np.median(seconds):.2f} s of one core")


if __name__ == "__main__":
    main()
