"""On-demand decoding of upright frames from a photo's paired video. Each frame takes 10 to 30 ms."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideData

from albumd.errors import UnusableVideoError
from albumd.imaging.metadata.motion_tags import (
    find_embedded_video_offset,
    read_live_identifier,
    read_still_time_seconds,
)
from albumd.imaging.metadata.tags import Tags
from albumd.imaging.raster import Samples
from albumd.imaging.video.header import (
    MAX_VIDEO_BYTES,
    MAX_VIDEO_SECONDS,
    check_video_size,
    get_pairing_method,
    open_video,
)

MAX_FRAMES = 600
MAX_FRAME_PIXELS = 4096 * 3072
# Total per video: about ten seconds of decoding.
MAX_DECODED_PIXELS = 1_000_000_000
# Capacity of the frame cache. Decoded frames use 1.5 bytes per pixel.
MAX_CACHED_PIXELS = 150_000_000
# Frames at shorter intervals add no information about a blink.
MIN_FRAME_INTERVAL_SECONDS = 0.025


class Video:
    """An in-memory QuickTime or MP4 video. The constructor and all methods may raise UnusableVideoError."""

    def __init__(
        self, data: bytes, still_time_seconds: float | None = None, *, is_pairing_verified: bool = False
    ) -> None:
        self.is_pairing_verified = is_pairing_verified
        """Whether evidence other than the file name links the video to the still."""
        check_video_size(len(data))
        # An explicit format prevents a file from being parsed as a playlist, which could open other files or URLs.
        options = {"max_pixels": str(MAX_FRAME_PIXELS), "probesize": "32", "threads": "1"}
        with _translate_ffmpeg_errors():
            self._container = av.open(io.BytesIO(data), "r", format="mov", options=options)
            stream = self._container.streams.video[0]  # a selfie's other tracks are masks and previews
            packets = (packet for packet in self._container.demux(stream) if packet.size and packet.pts is not None)
            self._packets = list(islice(packets, MAX_FRAMES + 1))
            self._decoder = stream.codec_context
            self._decoder.thread_count = 1
            self._decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
            tick_seconds = float(stream.time_base or 0)
            self._timestamps = _subsample_timestamps(
                [packet.pts or 0 for packet in self._packets if not packet.is_discard], tick_seconds
            )
            self.frame_times_seconds = [timestamp * tick_seconds for timestamp in self._timestamps]
            """The presentation time of each frame."""
            duration_seconds = self.frame_times_seconds[-1] - self.frame_times_seconds[0]
            if len(self._packets) > MAX_FRAMES or duration_seconds > MAX_VIDEO_SECONDS:
                raise UnusableVideoError(f"is over {MAX_VIDEO_SECONDS} seconds or {MAX_FRAMES} frames long")
            self.still_time_seconds = self._find_still_time() if still_time_seconds is None else still_time_seconds
            """The video time at which the still was taken, or None if the files do not record it."""
        self._frame_cache: dict[int, av.VideoFrame] = {}
        self._frame_iterator: Iterator[av.VideoFrame] = iter(())
        self._last_timestamp = math.inf
        self._decoded_pixel_count = 0

    def decode_frame(self, index: int) -> Samples:
        """Return frame `index` as upright RGB in the video's colour space: uint8, shape (height, width, 3)."""
        with _translate_ffmpeg_errors():
            frame = self._frame_cache.get(self._timestamps[index]) or self._decode_until(self._timestamps[index])
            return _apply_display_matrix(frame.to_ndarray(format="rgb24", threads=1), frame)

    def _find_still_time(self) -> float | None:
        """Return the time in seconds of Apple's still marker, a data track with one sample of duration 1, or None."""
        markers = [stream for stream in self._container.streams.data if stream.frames == 1 and stream.duration == 1]
        return float((markers[-1].start_time or 0) * (markers[-1].time_base or 0)) if markers else None

    def _decode_until(self, timestamp: int) -> av.VideoFrame:
        indices = (i for i, packet in enumerate(self._packets) if packet.is_keyframe and (packet.pts or 0) <= timestamp)
        keyframe_index = max(indices, default=0)
        if not (self._packets[keyframe_index].pts or 0) <= self._last_timestamp < timestamp:
            self._decoder.flush_buffers()
            self._frame_iterator = (
                frame for packet in [*self._packets[keyframe_index:], None] for frame in self._decoder.decode(packet)
            )
        for frame in self._frame_iterator:
            self._decoded_pixel_count += frame.width * frame.height
            if self._decoded_pixel_count > MAX_DECODED_PIXELS:
                raise UnusableVideoError("takes too long to decode")
            if frame.is_corrupt or frame.pts is None:
                break
            self._last_timestamp = frame.pts
            self._cache_frame(frame, frame.pts, timestamp)
            if frame.pts == timestamp:
                return frame
        raise UnusableVideoError("is damaged")

    def _cache_frame(self, frame: av.VideoFrame, timestamp: int, target_timestamp: int) -> None:
        self._frame_cache[timestamp] = frame
        if len(self._frame_cache) * frame.width * frame.height > MAX_CACHED_PIXELS:
            del self._frame_cache[max(self._frame_cache, key=lambda pts: abs(pts - target_timestamp))]


def open_paired_video(data: bytes, tags: Tags, video_path: Path | None) -> Video:
    """Open the video embedded in the photo `data`, or else `video_path`. Raise UnusableVideoError on failure."""
    if (offset := find_embedded_video_offset(data, tags)) is not None:
        return Video(data[offset:], read_still_time_seconds(tags), is_pairing_verified=True)
    if video_path is None:
        raise UnusableVideoError("is missing")
    pairing_method = get_pairing_method(read_live_identifier(tags), video_path)
    with open_video(video_path) as file:
        return Video(file.read(MAX_VIDEO_BYTES), is_pairing_verified=pairing_method == "identifier")


@contextmanager
def _translate_ffmpeg_errors() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, ValueError, IndexError, AttributeError) as error:  # AttributeError: no decoder
        raise UnusableVideoError("is damaged") from error


def _subsample_timestamps(timestamps: list[int], tick_seconds: float) -> list[int]:
    result: list[int] = []
    for timestamp in sorted(timestamps):
        if not result or (timestamp - result[-1]) * tick_seconds >= MIN_FRAME_INTERVAL_SECONDS:
            result.append(timestamp)
    return result


def _apply_display_matrix(pixels: Samples, frame: av.VideoFrame) -> Samples:
    """Apply the display matrix of `frame`, which rotates `pixels` and, for a selfie, mirrors them."""
    matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
    if matrix is None:
        return pixels
    x_axis, y_axis = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    if abs(x_axis[1]) > abs(x_axis[0]):
        pixels = cv2.transpose(pixels)
    if x_axis.sum() < 0:
        pixels = cv2.flip(pixels, 1)
    return cv2.flip(pixels, 0) if y_axis.sum() < 0 else pixels
