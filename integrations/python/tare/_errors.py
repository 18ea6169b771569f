"""One exception for each of the command line's exit statuses."""


class Error(Exception):
    """Any failure of tare's: a damaged or unsupported file, no GPU, or one of those below."""

    __module__ = "tare"


class ArgumentError(Error, ValueError):
    """An option or an array makes no sense here."""

    __module__ = "tare"


class DoesNotFitError(Error, MemoryError):
    """It needs more than the budget, or than is free."""

    __module__ = "tare"


class BuildWarning(UserWarning):
    """What `tare build` would print as a warning."""

    __module__ = "tare"
