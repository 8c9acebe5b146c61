"""User-facing exceptions. Each has an exit code, and the command line prints its message on one line."""


class AlbumdError(Exception):
    """Base class for failures of a requested operation."""

    exit_code = 1


class UsageError(AlbumdError):
    """An invalid argument or setting."""

    exit_code = 2


class UnreadablePhotoError(AlbumdError):
    """A file that is empty, truncated, too large or not an image. The message is the reason shown to the user."""


class OfflineError(AlbumdError):
    """A photo's volume is offline. The request may succeed if it is retried later."""


class UnusableVideoError(AlbumdError):
    """A photo's video is corrupt, too large or mismatched. The message is the reason, to follow "its video "."""


class ModelError(AlbumdError):
    """A missing or corrupt model file. This is an installation error and is never attributed to a photo."""
