"""The stored format of the keys in `fix_attempts.refusals`.

A key is the hash of the text that these functions build. Existing indexes contain such keys, so every character of the
format strings is fixed. The names in them belong to the format and do not refer to Python classes or fields.
"""

from pathlib import Path

from albumd.db.queries.videos import VideoFile
from albumd.db.serialisation import compute_content_hash
from albumd.findings import Box, Landmarks

NO_INPUT_TEXT = "None"
# By (kind, method). Increment one when its checks accept more, so that bulk fixes retry the stored refusals. Face
# replacements need none, because they are made only on explicit request, which ignores stored refusals.
_RULE_REVISIONS = {("closed_eyes", "donor"): 1}
_BOX_FORMAT = "Box(x={}, y={}, w={}, h={})"
_LANDMARKS_FORMAT = (
    "Landmarks(right_eye_outer={}, right_eye_inner={}, left_eye_inner={}, left_eye_outer={}, nose_tip={}, "
    "right_mouth_corner={}, left_mouth_corner={}, forehead={}, chin={})"
)


def compute_key(kind: str, box: Box, method: str, input_text: str, *, is_chosen: bool) -> str:
    """Return the key of one source. `input_text` is `NO_INPUT_TEXT` or the result of a `format_` function below."""
    text = f"({kind!r}, {_BOX_FORMAT.format(*box)}, {method!r}, {input_text}, {is_chosen})"
    if revision := _RULE_REVISIONS.get((kind, method)):
        text += f" revision {revision}"
    return compute_content_hash(text.encode())


def format_donor(picture_hash: str, landmarks: Landmarks) -> str:
    """Return the text for a donor of eyes or of a whole face."""
    return f"({picture_hash!r}, {_LANDMARKS_FORMAT.format(*landmarks)})"


def format_iris_donor(path: Path, file_hash: str, picture_hash: str, face_id: int, landmarks: Landmarks) -> str:
    """Return the text for the donor that supplies the colour and shape of invented eyes."""
    file_text = f"PhotoFile(path={_format_path(path)}, file_hash={file_hash!r}, picture_hash={picture_hash!r})"
    return f"Donor(file={file_text}, face_id={face_id}, landmarks={_LANDMARKS_FORMAT.format(*landmarks)})"


def format_video(video: VideoFile, *, is_sharpness_required: bool) -> str:
    """Return the text for a photo's own video."""
    file_text = f"VideoFile(path={_format_path(video.path)}, size={video.size_bytes}, mtime_ns={video.mtime_ns})"
    return f"FromVideo(video={file_text}, only_if_sharp={is_sharpness_required})"


def _format_path(path: Path | None) -> str:
    return f"PosixPath({path.as_posix()!r})" if path else "None"
