"""The errors and warnings that oncoverse raises."""


class InputError(ValueError):
    """The input cannot give a meaningful result. Nothing was written to it."""


class ScaleError(InputError):
    """The matrix is not expression on a scale that can be undone."""


class CoverageError(InputError):
    """Too few of the genes that a method needs are measured."""


class ModelFileError(ValueError):
    """The file is not a model that this release can open."""


class DownloadError(OSError):
    """A file is neither in the cache nor to be had from its source."""


class OncoverseWarning(UserWarning):
    """The result was written, with a caveat."""
