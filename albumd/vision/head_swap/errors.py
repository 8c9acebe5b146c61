"""The exception raised when a head swap is refused."""

from albumd.errors import AlbumdError


class HeadSwapRefusedError(AlbumdError):
    """A refusal to replace a head. The message is the user-facing reason that follows "not replaced: "."""
