from dataclasses import dataclass, field
from hashlib import sha256

from afpose_core.models.runtimes import Runtime


@dataclass(frozen=True)
class RememberingRuntime(Runtime):
    """Runs a network once on each input, for estimators of one model that see the same frames."""

    outputs: dict = field(default_factory=dict, compare=False)

    def load(self, model, network):
        run = super().load(model, network)

        def remembered(image):
            key = model.folder, network, image.shape, sha256(image.tobytes()).digest()
            if key not in self.outputs:
                self.outputs[key] = run(image)
            return {name: values.copy() for name, values in self.outputs[key].items()}

        return remembered
