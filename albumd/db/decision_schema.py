"""Decision kinds, and validation of the fields that each kind requires."""

import json
import os
import re
from typing import Annotated, Literal
from urllib.parse import unquote_to_bytes

from pydantic import Field

DecisionKind = Literal[
    "mark",  # the eye state of the face at x, y
    "click",  # a red pupil at x, y, r, with its score
    "not_red",  # the pupil at x, y, r is not a red eye
    "no_copy",  # `undone` or `deleted`: create no copy automatically
    "declined",  # the method not to apply automatically at x, y; a null value means all methods
    "face_from",  # the source of the best-take face at x, y: `own`, `auto` or a `DonorReference`
    "reviewed",  # the time of acceptance on the review page
    "accepted",  # the id of the accepted plan, until it is applied
    "invention_approved",  # the user accepted or requested invented eyes for the face at x, y
    "highlight",  # `pin` or `drop`
    "choice",  # `pick` or `reject`
    "burst",  # a label from `group` or `ungroup`: the shots that share a label are exactly one burst
    "eyes_from",  # the source of the eyes for the face at x, y: `motion`, or a `DonorReference`
    # The remaining kinds have no picture.
    "kept",  # the hash of a copy that is now treated as an original
    "put_aside",  # a dismissed unreadable file, identified as in the view `failure_keys`
    "folder",  # a watch root that was passed to a command, percent-encoded
    "photo_root",  # a watch root or mount point that contains photos, percent-encoded
    "output_dir",  # the setting, with the mount point and inode that it last resolved to
]

# The bounds also exclude NaN and infinity.
type Coordinate = Annotated[float, Field(gt=-(2**31), lt=2**31)]
# An editor saves invalid UTF-8 as U+FFFD.
type Text = Annotated[str, Field(pattern="^[^\\x00-\\x1f\\ufffd]*$")]
type DecisionFields = tuple[DecisionKind, Coordinate | None, Coordinate | None, Coordinate | None, Text | None]

_KINDS_WITHOUT_PICTURE: tuple[DecisionKind, ...] = ("kept", "put_aside", "folder", "photo_root", "output_dir")
_KINDS_WITH_RADIUS: tuple[DecisionKind, ...] = ("click", "not_red")
_KINDS_WITH_POSITION: tuple[DecisionKind, ...] = (
    *_KINDS_WITH_RADIUS, "mark", "declined", "face_from", "eyes_from", "invention_approved",
)  # fmt: skip
_DONOR_PATTERN = r"\S*( -?\d{1,9} -?\d{1,9})?"
_VALUE_PATTERNS: dict[DecisionKind, str] = {
    "mark": "open|closed|down|unknown",
    "click": r"-?\d{1,9}(\.\d+)?(e-\d+)?",
    "no_copy": "undone|deleted",
    "highlight": "pin|drop",
    "choice": "pick|reject",
    "burst": r"\w+",
    "face_from": _DONOR_PATTERN,
    "eyes_from": _DONOR_PATTERN,
}


def validate_decision(fields: DecisionFields, *, has_picture: bool) -> None:
    """Raise ValueError unless `fields` has the position, radius and value that its kind requires."""
    kind, x, y, radius, value = fields
    # A deleted copy can be recorded while its picture is not in the index.
    if has_picture == (kind in _KINDS_WITHOUT_PICTURE) and kind != "no_copy":
        raise ValueError(f"has_picture={has_picture} is invalid for kind {kind}")
    if kind in _KINDS_WITH_POSITION and (x is None or y is None):
        raise ValueError(f"kind {kind} requires x and y")
    if kind in _KINDS_WITH_RADIUS and (radius is None or radius <= 0):
        raise ValueError(f"kind {kind} requires a positive r")
    if kind in _VALUE_PATTERNS and not re.fullmatch(_VALUE_PATTERNS[kind], value or "", re.ASCII):
        raise ValueError(f"value {value!r} is invalid for kind {kind}")
    if kind in ("folder", "photo_root") and (
        b"\0" in (path := unquote_to_bytes(value or "")) or not os.path.isabs(path)
    ):
        raise ValueError(f"value {value!r} is not an absolute path")
    if kind == "output_dir":
        _validate_output_directory(value or "")


def _validate_output_directory(value: str) -> None:
    """Raise ValueError unless `value` is a JSON object with `setting`, `mount` and `inode`.

    It uses `json`, because pydantic's parser rejects the surrogate escapes of a path that is not UTF-8.
    """
    match json.loads(value):
        case {"setting": str(), "mount": str(mount), "inode": int()}:
            os.fsencode(mount)  # raises UnicodeEncodeError for a surrogate that is not a byte escape
        case _:
            raise ValueError(f"value {value!r} lacks setting, mount or inode")
