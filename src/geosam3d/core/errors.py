"""Errors that a user can cause. Each message says what went wrong, why, and what to do."""


class GeoSamError(Exception):
    """Base of every error that a user can cause."""


class InputError(GeoSamError):
    """A file or an argument cannot be used."""


class CaptureError(GeoSamError):
    """The footage is readable, but too poor to reconstruct or to pose."""


class SceneError(GeoSamError):
    """A scene folder cannot be read or written."""


class PromptError(GeoSamError):
    """A prompt is invalid or selects nothing."""


class ModelError(GeoSamError):
    """A network's weights or its device are not available."""


class MissingExtraError(ModelError, ImportError):
    """A side feature's packages are not installed."""
