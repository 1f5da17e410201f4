"""Running a network on TensorFlow in float32, on a GPU if there is one."""

from contextlib import suppress

from afpose_core.arrays import Array
from afpose_core.models.storage import SavedModel
from afpose_core.networks.backend import tf
from afpose_core.networks.graph import Runner
from afpose_core.networks.keras_graph import build_keras


def limit_threads(threads: int) -> None:
    """Limit TensorFlow's threads, which is possible only until it first runs."""
    if threads:
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)


def tensorflow_runner(model: SavedModel, network: str, *, threads: int) -> Runner:
    limit_threads(threads)
    built = build_keras(model.manifest.networks[network], model.weights(network))
    forward = tf.function(lambda image: built(image, training=False), autograph=False)

    def run(image: Array) -> dict[str, Array]:
        return {name: output.numpy()[0] for name, output in forward(image[None]).items()}

    return run
