"""Worker jobs that decode a photo's video. A scan runs only `classify_faces_in_video`, for uncertain eyes."""

import os
from pathlib import Path
from typing import Literal

from albumd.errors import UnusableVideoError
from albumd.filesystem.fingerprints import Fingerprint, get_fingerprint
from albumd.findings import Landmarks
from albumd.imaging.decode import decode, read_photo
from albumd.imaging.readers.factory import open_reader, translate_decoder_errors
from albumd.imaging.video.decoder import Video, open_paired_video
from albumd.vision.motion.blinks import analyse_blink
from albumd.vision.motion.tracking import AlignedVideo, FaceTrack
from albumd.vision.version import WORKING_LONG_SIDE_PX

VideoVerdict = Literal["blink", "open", "lowered"]


def classify_faces_in_video(
    photo_path: bytes, fingerprint: Fingerprint, video_path: Path | None, faces: list[Landmarks]
) -> list[VideoVerdict | None]:
    """Return a verdict for each of `faces`, or None where the video is inconclusive.

    `video_path` is None for an embedded video. The list is empty if the photo no longer matches `fingerprint`.
    """
    data = read_photo(photo_path)
    if get_fingerprint(os.stat(photo_path)) != fingerprint:
        return []
    with translate_decoder_errors():
        video = open_paired_video(data, open_reader(data).tags, video_path)
    still = decode(data, WORKING_LONG_SIDE_PX)
    aligned_video, scale = AlignedVideo(still.pixels, video), still.pixels.shape[1] / still.width
    return [_classify_face(aligned_video, Landmarks(*((x * scale, y * scale) for x, y in face))) for face in faces]


def find_scene_mismatch(photo_path: bytes, video_path: Path) -> str | None:
    """Return why the video does not match the photo, or None if it does. Raise if either cannot be decoded."""
    video = Video(video_path.read_bytes(), is_pairing_verified=False)
    try:
        AlignedVideo(decode(read_photo(photo_path), WORKING_LONG_SIDE_PX).pixels, video)
    except UnusableVideoError as error:
        if "another scene" not in str(error):  # A decoder error is no evidence of a mismatch.
            raise
        return str(error)
    return None


def _classify_face(video: AlignedVideo, face: Landmarks) -> VideoVerdict | None:
    try:
        blink = analyse_blink(FaceTrack(video, face))
    except UnusableVideoError:
        return None
    return "blink" if blink.is_blink else "open" if blink.is_mostly_open else "lowered" if blink.is_sustained else None
