"""The paper's recipe: EfficientPose on whole frames, scene and all."""

import numpy as np

from afpose_core.datasets import Dataset
from afpose_core.files.fingerprints import fingerprint
from afpose_core.markers.removal.fills import fill_path
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.storage import SavedModel
from afpose_core.networks.backend import keras
from afpose_core.training.efficientpose.examples import WholeFrames
from afpose_core.training.efficientpose.stage import detector_architecture, detector_stage
from afpose_core.training.recipes.run import TrainingJob, training_run


def train_paper(dataset: Dataset, job: TrainingJob) -> SavedModel:
    settings, camera, objects = job.settings.detector, dataset.usual_camera, dataset.objects
    depths = [one.pose.translation[2] for frame in dataset.frames for one in frame.instances]
    architecture = detector_architecture(
        settings, camera, classes=len(objects), typical_depth=float(np.mean(depths))
    )
    fills = [path for frame in dataset.frames if (path := fill_path(frame.image_path)).is_file()]
    data = {"recipe": "paper", "dataset": fingerprint(dataset.fingerprint(), fills)}
    with training_run(job, data, [dataset.root]) as run:
        source = WholeFrames(dataset, camera, settings.augmentation)
        stage = detector_stage(
            architecture, camera, objects, source, settings, gets_weights=bool(job.start_from)
        )
        if job.start_from:
            _freeze_statistics(stage.network)
        run.train([known.name for known in objects.values()], (stage, 1.0))
        manifest = Manifest(
            objects=tuple(ObjectRecord.from_known(known) for known in objects.values()),
            camera=CameraRecord.from_camera(camera),
            detector=architecture,
            training={"recipe": "paper", **dataset.description(), **run.summary()},
        )
        run.save(manifest, [known.mesh for known in objects.values()])
    return SavedModel.load(job.out)


def _freeze_statistics(network: keras.Model) -> None:
    """Train the network as it will be run. A small batch's own statistics shake its depths."""
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
