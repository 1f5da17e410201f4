"""Compiling the kernels that a first pose needs. A build runs this, so that no user waits."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from afpose_core.compiling import delete_outdated_kernels
from afpose_core.datasets.parts import load_part
from afpose_core.evaluation.metrics import add_s
from afpose_core.geometry import Pose
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.conversions import import_meshes
from afpose_core.synthetic.parts import PartRecipe
from afpose_ros.demo import MODEL
from afpose_ros.nodes.pose.warm_up import warm_up_node


def main() -> None:
    delete_outdated_kernels()
    with TemporaryDirectory() as folder, single_threaded_helpers():
        os.environ["XDG_CACHE_HOME"] = folder
        coloured = load_part(MODEL / "mesh_0.ply", units="m", symmetry=["auto"])
        carton = PartRecipe("carton", 0, coloured.diameter, is_printed=True).build().mesh
        symmetries = find_symmetries(carton, with_colours=True)
        printed = replace(coloured, mesh=carton, symmetries=symmetries)
        for number, part in enumerate([coloured, printed]):
            model = import_meshes([part], Path(folder, f"model_{number}"))
            warm_up_node(PoseEstimator(model), expects_depth=True)
        warm_up_node(PoseEstimator.load(MODEL), expects_depth=False)
        add_s(Pose.identity(), Pose.identity(), carton.vertices)


if __name__ == "__main__":
    main()
