"""The errors that a user's input can cause. Each message names the cause, and the fix if any."""


class AfposeError(Exception):
    """A mistake in the input, as opposed to a bug in afpose."""


class FileFormatError(AfposeError):
    """A file is missing, unreadable or not in the expected format."""


class OutputError(AfposeError):
    """An output cannot be written without losing something."""


class CameraError(AfposeError):
    """The camera's description is unusable, or does not fit the image."""


class UncalibratedCameraError(CameraError):
    """The camera has no intrinsics."""


class ImageError(AfposeError):
    """An image is not one that a pose can be estimated from."""


class NoDepthError(ImageError):
    """A model that has no networks was given a frame with no depth."""


class DatasetError(AfposeError):
    """A dataset is incomplete, or its labels are wrong."""


class ModelError(AfposeError):
    """A model folder or weight file is unusable."""


class SettingsError(AfposeError):
    """An option or setting has an impossible value."""


class MissingExtraError(AfposeError):
    """A job needs libraries that are not installed."""


class TrainingError(AfposeError):
    """Training cannot start or continue."""


class BagError(AfposeError):
    """A bag is damaged, or lacks what a job needs."""


class TransformError(AfposeError):
    """TF does not tell where one frame was in another."""


class BoardError(AfposeError):
    """No marker board can be found, or a board file is unusable."""


class ScanError(AfposeError):
    """A recording does not show one still object, in depth, from enough places."""


class InpaintError(AfposeError):
    """Marker removal cannot go on."""


class RequestLimitError(InpaintError):
    """A paid service has been asked as often as the user allows."""


class FrameRefusedError(InpaintError):
    """An inpainter gave nothing usable for one frame. Other frames may still work."""
