"""Face tracking, blink analysis and eye transfer in video frames."""

from dataclasses import dataclass

import numpy as np
import pytest

from albumd.errors import UnusableVideoError
from albumd.vision.faces.detector import detect_faces
from albumd.vision.motion.blinks import analyse_blink
from albumd.vision.motion.restoration import VideoEyeDonor
from albumd.vision.motion.tracking import AlignedVideo, FaceTrack
from tests.support import pictures
from tests.support.faces import FaceImage, compute_masked_difference, has_open_eyes, load_face_image
from tests.support.videos import BLINK_SEQUENCE, CLOSED_SEQUENCE, FRAMES_PER_SECOND, render_sequence


@dataclass
class InMemoryVideo:
    frames: list
    still_time_seconds: float | None = None
    is_pairing_verified: bool = False

    @property
    def frame_times_seconds(self):
        return [index / FRAMES_PER_SECOND for index in range(len(self.frames))]

    def decode_frame(self, index):
        return self.frames[index]


def track_face(video, still=None, face_index=0):
    still = pictures.make_blink_portrait() if still is None else still
    return FaceTrack(AlignedVideo(still, video), detect_faces(still)[face_index].landmarks)


@pytest.mark.parametrize(
    ("sequence", "still_index", "is_blink"),
    [
        (BLINK_SEQUENCE, 7, True),
        ("oooooooooooooossooo", None, True),  # far from the middle frame, with no still time
        ("ooooooooss", 9, True),  # Samsung videos end at the still
        ("ooooooooo", 4, True),  # the blink occurs between two frames
        (CLOSED_SEQUENCE, 12, False),
        ("oosssssssssssssssoo", 3, False),  # the start of a sustained downward gaze
    ],
)
def test_blink_is_distinguished_from_sustained_closure(sequence, still_index, is_blink):
    analysis = analyse_blink(
        track_face(InMemoryVideo(render_sequence(sequence), still_index and still_index / FRAMES_PER_SECOND))
    )
    assert (analysis.is_blink, analysis.is_sustained) == (is_blink, not is_blink)
    assert all(
        sequence[round(open_frame.time_seconds * FRAMES_PER_SECOND)] == "o" for open_frame in analysis.open_frames
    )


def test_faces_in_group_are_tracked_independently():
    always_closed_pixels = np.full_like(pictures.make_blink_portrait(), 200)
    crop = load_face_image("001-neutral", has_closed_eyes=True).pixels[
        : len(always_closed_pixels), : always_closed_pixels.shape[1]
    ]
    always_closed_pixels[: crop.shape[0], : crop.shape[1]] = crop
    closed_pixels, open_pixels = (
        pictures.tile_portraits([portrait, always_closed_pixels])
        for portrait in (pictures.make_blink_portrait(), pictures.make_portrait())
    )
    video = InMemoryVideo(render_sequence("ooooooooosssooooooooo", closed_pixels, open_pixels), 10 / FRAMES_PER_SECOND)
    assert [analyse_blink(track_face(video, closed_pixels, face_index)).is_blink for face_index in (0, 1)] == [
        True,
        False,
    ]


def paste_other_face(pixels):
    (target,), source = detect_faces(pixels), load_face_image("002-neutral")
    scale = np.ptp(target.landmarks, axis=0)[1] / np.ptp(source.landmarks, axis=0)[1]
    source = source.apply_transform(scale=scale)
    (x, y), (u, v) = (np.int32(face.landmarks.nose_tip) for face in (target, source))
    result = pixels.copy()
    result[y - 100 : y + 90, x - 85 : x + 85] = source.pixels[v - 100 : v + 90, u - 85 : u + 85]
    return result


def test_different_person_at_same_position_is_not_used_as_donor():
    other_person_pixels = paste_other_face(pictures.make_portrait())
    with pytest.raises(UnusableVideoError):
        track_face(
            InMemoryVideo(
                render_sequence("ooooo", open_pixels=other_person_pixels),
                2 / FRAMES_PER_SECOND,
                is_pairing_verified=True,
            )
        )
    assert not analyse_blink(
        track_face(InMemoryVideo(render_sequence("ooosssooo", open_pixels=other_person_pixels), 4 / FRAMES_PER_SECOND))
    ).open_frames


def test_eyes_from_low_contrast_video_match_still_colours():
    still, expected = FaceImage.from_pixels(pictures.make_blink_portrait()), pictures.make_portrait()
    track = track_face(
        InMemoryVideo(
            [np.uint8(frame * (0.6, 0.65, 0.7) + 50) for frame in render_sequence(BLINK_SEQUENCE)],
            7 / FRAMES_PER_SECOND,
        )
    )
    pixels = still.pixels.copy()
    VideoEyeDonor(track).transfer_eyes(analyse_blink(track).open_frames[0], pixels, still.landmarks)
    eye_mask = still.make_eye_mask(0.5)
    assert (
        has_open_eyes(pixels)
        and compute_masked_difference(pixels, expected, eye_mask)
        < compute_masked_difference(still.pixels, expected, eye_mask) / 3
    )
    assert not compute_masked_difference(pixels, still.pixels, ~still.make_eye_mask(1.5))


@pytest.mark.parametrize(("downscale_factor", "is_low_resolution"), [(1.5, False), (4.5, True)])
def test_downscaled_video_is_flagged_as_low_resolution(downscale_factor, is_low_resolution):
    assert (
        VideoEyeDonor(
            track_face(InMemoryVideo(render_sequence("sss", downscale_factor=downscale_factor), 1 / FRAMES_PER_SECOND))
        ).is_low_resolution
        == is_low_resolution
    )
