"""The exception raised when a closed-eye correction is refused."""

from albumd.errors import AlbumdError


class OpeningRefusedError(AlbumdError):
    """A refusal to open a face's eyes. The message is the user-facing reason that follows "Eyes left closed: "."""
