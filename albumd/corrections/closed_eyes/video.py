"""Use of a photo's own video to confirm a blink and to supply open eyes. Runs in workers."""

from functools import cached_property

from albumd.corrections.canvas import Canvas
from albumd.corrections.plan import CorrectionRefusedError, PhotoChangedError
from albumd.db.queries.videos import VideoFile
from albumd.errors import UnusableVideoError
from albumd.findings import Landmarks
from albumd.imaging.video.decoder import open_paired_video
from albumd.vision.arrays import Pixels
from albumd.vision.motion.blinks import analyse_blink
from albumd.vision.motion.restoration import VideoEyeDonor
from albumd.vision.motion.tracking import AlignedVideo, FaceTrack
from albumd.vision.opening import OpeningRefusedError

# Video frames are similar, so a lower-ranked frame rarely succeeds where the better ones failed.
MAX_FRAME_ATTEMPTS = 4


class VideoFaceDonor:
    """One face of a photo, tracked through the photo's video."""

    def __init__(self, canvas: Canvas, file: VideoFile, landmarks: Landmarks, *, is_full_search: bool) -> None:
        self._canvas, self._landmarks = canvas, landmarks
        self.unusable_reason: str | None = None
        """Why the video is unusable, as a clause."""
        self.is_closed_throughout = False
        """Whether the video shows a sustained closure rather than a blink."""
        self.has_blink = False
        video = canvas.get_or_compute("video", lambda: _align_video(canvas, file))
        try:
            if isinstance(video, UnusableVideoError):
                raise video
            self._track = FaceTrack(video, landmarks)
            analysis = analyse_blink(self._track, is_exhaustive=is_full_search)
        except UnusableVideoError as error:
            self.unusable_reason, self._open_frames = f"its video {error}", []
        else:
            self.has_blink, self.is_closed_throughout = analysis.is_blink, analysis.is_sustained
            self._open_frames = list(analysis.open_frames[:MAX_FRAME_ATTEMPTS])

    def transfer_eyes(self, *, is_sharpness_required: bool) -> None:
        """Transfer open eyes from the video to the canvas, or raise CorrectionRefusedError."""
        if not self._open_frames:
            raise CorrectionRefusedError(self.unusable_reason or "its video does not show them open")
        try:
            if self._eye_donor.is_low_resolution or (is_sharpness_required and not self._eye_donor.is_sharp):
                raise CorrectionRefusedError("they are too coarse in its video")
            for frame in self._open_frames:
                try:
                    return self._eye_donor.transfer_eyes(frame, self._canvas.pixels, self._landmarks)
                except OpeningRefusedError as error:
                    refusal = str(error).replace("the photo with open eyes", "its video")
        except UnusableVideoError as error:
            refusal = f"its video {error}"
        raise CorrectionRefusedError(refusal)

    def get_open_eye_frame(self) -> tuple[Pixels, Landmarks] | None:
        """Return the best frame with open eyes, which shows their shape and colour even at low resolution."""
        try:
            return self._eye_donor.restore_face(self._open_frames[0]) if self._open_frames else None
        except UnusableVideoError:
            return None

    @cached_property
    def _eye_donor(self) -> VideoEyeDonor:
        return VideoEyeDonor(self._track)


def _align_video(canvas: Canvas, file: VideoFile) -> AlignedVideo | UnusableVideoError:
    if file.has_changed():
        raise PhotoChangedError(canvas.plan.original.path)
    try:
        return AlignedVideo(canvas.pixels, open_paired_video(canvas.data, canvas.original.reader.tags, file.path))
    except UnusableVideoError as error:
        return error
