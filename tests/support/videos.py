"""Small Live Photos and Motion Photos in the formats that phones write."""

import io
import struct
from functools import cache

import av
import cv2
import numpy as np

from tests.support import pictures

FRAMES_PER_SECOND = 15
# A sequence has one letter per frame: "o" for open eyes, "s" for closed. The still matches the middle frame.
BLINK_SEQUENCE, CLOSED_SEQUENCE = "oooooosssoooooo", "s" * 25
LIVE_PHOTO_IDENTIFIER = "D49A7B99-2467-4443-A4BB-5F2721685989"


def encode_video(
    frames, *, frames_per_second=FRAMES_PER_SECOND, codec="libx264", options=None, identifier=None, matrix=None
):
    """Encode `frames` as QuickTime. `matrix` is (a, b, c, d) of the track's display matrix."""
    file = io.BytesIO()
    with av.open(file, "w", "mov", container_options={"movflags": "use_metadata_tags"}) as container:
        if identifier:
            container.metadata["com.apple.quicktime.content.identifier"] = identifier
        options = options or {"crf": "18", "preset": "ultrafast", "g": "5", "bf": "2", "threads": "1"}
        height, width = frames[0].shape[:2]
        stream = container.add_stream(codec, frames_per_second, options, width=width, height=height)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        container.mux(stream.encode(None))
    data = bytearray(file.getvalue())
    if matrix:
        a, b, c, d = (element << 16 for element in matrix)
        struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    return bytes(data)


def downscale_frame(pixels, factor=1.5):
    height, width = (round(side / factor / 2) * 2 for side in pixels.shape[:2])
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def render_sequence(sequence, closed_pixels=None, open_pixels=None, downscale_factor=1.5):
    """Return one frame per letter of `sequence`, with horizontal camera drift."""
    frames_by_letter = {
        "s": pictures.make_blink_portrait() if closed_pixels is None else closed_pixels,
        "o": pictures.make_portrait() if open_pixels is None else open_pixels,
    }
    frames_by_letter = {
        letter: downscale_frame(pixels, downscale_factor) for letter, pixels in frames_by_letter.items()
    }
    return [
        np.roll(frames_by_letter[letter], (index - len(sequence) // 2) // 2, axis=1)
        for index, letter in enumerate(sequence)
    ]


@cache
def make_live_video(sequence=BLINK_SEQUENCE, identifier=None):
    return encode_video(render_sequence(sequence), identifier=identifier)


def make_live_still(pixels, identifier):
    """Return a JPEG with `identifier` in an Apple maker note."""
    value = identifier.encode() + b"\0"
    maker_note = b"Apple iOS\0\0\1MM" + struct.pack(">HHHIII", 1, 0x11, 2, len(value), 32, 0) + value
    exif = pictures.Image.Exif()
    exif.get_ifd(0x8769)[0x927C] = maker_note
    return pictures.encode_pixels(pixels, exif=exif.tobytes())


def make_motion_photo(pixels, video, still_time_seconds=None, length_bytes=None):
    """Return a Motion Photo in the Google Pixel format."""
    timestamp = (
        ""
        if still_time_seconds is None
        else f'GCamera:MotionPhotoPresentationTimestampUs="{round(still_time_seconds * 1e6)}"'
    )
    packet = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1" {timestamp}
        xmlns:Item="http://ns.google.com/photos/1.0/container/item/" Item:Length="{length_bytes or len(video)}"/>
        </rdf:RDF></x:xmpmeta>"""
    return pictures.encode_pixels(pixels, xmp=packet.encode()) + video


def make_samsung_photo(pixels, video):
    """Return a Motion Photo in the older Samsung format, which has a trailer and no XMP."""
    entry = b"\0\0\x30\x0a" + struct.pack("<I", 16) + b"MotionPhoto_Data" + video
    directory = b"SEFH" + struct.pack("<II", 106, 1) + b"\0\0\x30\x0a" + struct.pack("<II", len(entry), len(entry))
    return pictures.encode_pixels(pixels) + entry + directory + struct.pack("<I", len(directory)) + b"SEFT"
