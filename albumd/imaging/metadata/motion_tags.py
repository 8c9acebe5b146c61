"""Video metadata in a still: the location of a Motion Photo's video, and a Live Photo's identifier."""

import os
import re

from PIL.ExifTags import Base

from albumd.imaging.metadata.tags import Tags
from albumd.imaging.metadata.tiff_ifd import TiffParser, get_tag_text

_MOTION_TAG_PATTERN = re.compile(rb"MotionPhoto|MicroVideo")
# Google's tags give the length of the video, which is at the end of the file.
_LENGTH_TAG_PATTERN = re.compile(rb"(?:MicroVideoOffset|Item:Length)(?:=[\"']|>)\s*(\d{1,10})")
_STILL_TIME_PATTERN = re.compile(rb"(?:MotionPhoto|MicroVideo)PresentationTimestampUs(?:=[\"']|>)\s*(\d{1,10})")
_VIDEO_START_PATTERN = re.compile(rb"ftyp(?:mp4[12]|iso[m2-6]|qt  |avc1)")
# Samsung files end with an SEF directory of appended data, in which a video has this entry type.
_SEF_MAGIC, _SEF_VIDEO_TYPE, _SEF_DIRECTORY_BYTES = b"SEFT", b"\0\0\x30\x0a", 512
# Huawei files end with three space-padded 20-byte fields. The last gives the distance from the video to the second.
_HUAWEI_FIELD_BYTES = 20
_HUAWEI_LENGTH_PATTERN = re.compile(rb"LIVE_(\d+)[ \0]*")

# Apple's maker note is an IFD after this header, with offsets relative to the start of the note.
_APPLE_NOTE_HEADER, _APPLE_IDENTIFIER_TAG = b"Apple iOS\0\0\1MM", 0x11


def find_embedded_video_offset(data: bytes, tags: Tags) -> int | None:
    """Return the byte offset of a Motion Photo's video, or None. An editor may remove the video but keep its tags."""
    if not _has_video_marker(data[-_SEF_DIRECTORY_BYTES:], tags):
        return None
    for length in (*map(int, _LENGTH_TAG_PATTERN.findall(tags.xmp)), _read_huawei_video_length(data)):
        if 0 < length < len(data) and _VIDEO_START_PATTERN.match(data, len(data) - length + 4):
            return len(data) - length
    match = _VIDEO_START_PATTERN.search(data, 12)
    return match.start() - 4 if match else None


def has_embedded_video(path: bytes, tags: Tags) -> bool:
    """Return whether the photo at `path` contains a video. Read the whole file only if it declares one."""
    with open(path, "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _SEF_DIRECTORY_BYTES, 0))
        if not _has_video_marker(file.read(), tags):
            return False
        file.seek(0)
        return find_embedded_video_offset(file.read(), tags) is not None


def _has_video_marker(trailer: bytes, tags: Tags) -> bool:
    has_samsung_video = trailer.endswith(_SEF_MAGIC) and _SEF_VIDEO_TYPE in trailer
    return has_samsung_video or bool(_read_huawei_video_length(trailer) or _MOTION_TAG_PATTERN.search(tags.xmp))


def _read_huawei_video_length(data: bytes) -> int:
    """Return the number of bytes from the start of the video to the end of `data`, or 0 without a Huawei trailer."""
    match = _HUAWEI_LENGTH_PATTERN.fullmatch(data[-_HUAWEI_FIELD_BYTES:])
    return int(match[1]) + 2 * _HUAWEI_FIELD_BYTES if match else 0


def read_still_time_seconds(tags: Tags) -> float | None:
    """Return the time of the still within a Motion Photo's video, or None if `tags` do not record it."""
    match = _STILL_TIME_PATTERN.search(tags.xmp)
    return int(match[1]) / 1e6 if match else None


def read_live_identifier(tags: Tags) -> str | None:
    """Return the identifier that an iPhone writes to both the still and the video of a Live Photo, or None."""
    maker_note = tags.exif.exif_ifd.get(Base.MakerNote)
    if maker_note is None or maker_note.value[: len(_APPLE_NOTE_HEADER)] != _APPLE_NOTE_HEADER:
        return None
    ifd = TiffParser(b"MM" + bytes(maker_note.value[2:])).read_ifd(len(_APPLE_NOTE_HEADER))
    return get_tag_text(ifd, _APPLE_IDENTIFIER_TAG) or None
