"""Running a network on OpenVINO, and keeping what it compiles."""

import hashlib
import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import afpose_core.networks
from afpose_core.arrays import Array
from afpose_core.files.cache import read_cached, write_cached
from afpose_core.hardware import cpu_features
from afpose_core.models.storage import SavedModel
from afpose_core.networks.graph import Runner

# Importing OpenVINO imports its converter, which reports the import to Google Analytics. Marking
# the converter as missing prevents that, and OpenVINO goes on without it.
CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(CONVERTER, None)  # type: ignore[arg-type]
import openvino  # noqa: E402
from openvino.preprocess import PrePostProcessor  # noqa: E402

if sys.modules[CONVERTER] is None:
    del sys.modules[CONVERTER]


def openvino_runner(
    model: SavedModel, network: str, *, bfloat16: bool, threads: int, rounded: bool = False
) -> Runner:
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Pinned threads would fight the robot's other programs for the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = _compiled(model, network, options, rounded)
    request = compiled.create_infer_request()
    # An output also keeps the names of the operations fused into it, which are capitalised.
    names = [next(filter(str.islower, output.names)) for output in compiled.outputs]

    def run(image: Array) -> dict[str, Array]:
        outputs = request.infer([image[None]], share_inputs=True).to_tuple()
        return {name: output[0] for name, output in zip(names, outputs, strict=True)}

    return run


def _compiled(model: SavedModel, network: str, options: dict[str, Any], rounded: bool) -> Any:
    core, key = openvino.Core(), _cache_key(model, network, {**options, "rounded": rounded})
    if (blob := read_cached(key)) is not None:
        with suppress(RuntimeError):
            return core.import_model(io.BytesIO(blob), "CPU", options)
    from afpose_core.networks.onnx_graph import build_onnx

    graph = build_onnx(model.manifest.networks[network], model.weights(network), rounded=rounded)
    steps = PrePostProcessor(core.read_model(graph.SerializeToString()))
    steps.input().tensor().set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    compiled = core.compile_model(steps.build(), "CPU", options)
    write_cached(key, compiled.export_model().getvalue())
    return compiled


def _cache_key(model: SavedModel, network: str, options: dict[str, Any]) -> str:
    """Digest all that the result depends on, down to the code that builds the graph."""
    facts = model.manifest.networks[network], options, openvino.__version__, sorted(cpu_features())
    digest = hashlib.sha256(repr(facts).encode() + model.weight_bytes(network))
    for source in [Path(__file__), *sorted(Path(afpose_core.networks.__path__[0]).glob("*.py"))]:
        digest.update(source.read_bytes())
    return f"compiled/{digest.hexdigest()}"
