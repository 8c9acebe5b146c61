"""Recognition of exposure brackets, panoramas and time-lapses, whose frames are never spare."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Literal

from albumd.db.database import Connection
from albumd.db.queries.keepers import BurstFile, PicturePair, list_adjacent_times
from albumd.findings import RetakeCheck

SequenceKind = Literal["bracket", "panorama", "time_lapse"]

# A bracket has this many exposure levels. Cameras bracket in steps from a third of a stop, but automatic exposure and
# measured brightness vary by that much between ordinary shots.
MIN_BRACKET_LEVELS, MIN_BIAS_STEP_STOPS, MIN_EXPOSURE_STEP_STOPS = 3, 0.3, 0.6
# A panorama's frames move in one direction. The distances are fractions of the frame.
MIN_PANORAMA_FRAMES, MIN_PAN_STEP, MIN_PAN_DISTANCE = 3, 0.01, 0.18
# By whether there are people, who are often photographed with a self-timer that also has a constant interval.
MIN_TIME_LAPSE_FRAMES = {False: 10, True: 24}


def detect_sequence_kind(
    connection: Connection, frames: Collection[BurstFile], checks: Mapping[PicturePair, RetakeCheck]
) -> SequenceKind | None:
    """Return the kind of sequence that a burst belongs to, if any. `frames` has one file of each shot."""
    has_people = 2 * sum(frame.has_people for frame in frames) > len(frames)
    relative_checks = _find_largest_star(checks)
    log_exposures = (math.log2(value) for frame in frames if (value := frame.exposure_product or 0) > 0)
    if (
        _has_levels((frame.exposure_bias for frame in frames), MIN_BIAS_STEP_STOPS)
        or _has_levels(log_exposures, MIN_EXPOSURE_STEP_STOPS)
        or _has_levels((check.exposure_stops for check in relative_checks.values()), MIN_EXPOSURE_STEP_STOPS)
    ):
        return "bracket"
    if _is_time_lapse(connection, frames, MIN_TIME_LAPSE_FRAMES[has_people]):
        return "time_lapse"
    ordered_frames = sorted(frames, key=lambda frame: (frame.taken_at or "", frame.path))
    offsets = [check for frame in ordered_frames if (check := relative_checks.get(frame.picture_id))]
    is_pan = _is_pan([check.offset_x or 0 for check in offsets]) or _is_pan([check.offset_y or 0 for check in offsets])
    return "panorama" if is_pan and not has_people else None


def _find_largest_star(checks: Mapping[PicturePair, RetakeCheck]) -> dict[int, RetakeCheck]:
    """Return, by picture ID, the checks against the picture that most others are aligned with, including itself."""
    stars: dict[int, dict[int, RetakeCheck]] = defaultdict(dict)
    for (picture_id, origin_id), check in sorted(checks.items()):
        if check.verdict != "unaligned":
            stars[origin_id] |= {picture_id: check, origin_id: RetakeCheck("retake", 0, 0, 0)}
    return max(stars.values(), key=len, default={})


def _has_levels(stops: Iterable[float | None], min_step: float) -> bool:
    levels = sorted(value for value in stops if value is not None)
    return 1 + sum(high - low >= min_step for low, high in pairwise(levels)) >= MIN_BRACKET_LEVELS


def _is_pan(positions: Sequence[float]) -> bool:
    if len(positions) < MIN_PANORAMA_FRAMES or abs(distance := positions[-1] - positions[0]) < MIN_PAN_DISTANCE:
        return False
    return all(math.copysign(1, distance) * (end - start) >= MIN_PAN_STEP for start, end in pairwise(positions))


def _is_time_lapse(connection: Connection, frames: Collection[BurstFile], min_frame_count: int) -> bool:
    """Return whether most of `frames` lie in runs with a constant interval, which may extend beyond their burst."""
    own_times = sorted(time for frame in frames if (time := frame.capture_time))
    if not own_times:
        return False
    camera, bounds = next(iter(frames)).camera, (own_times[0].isoformat(), own_times[-1].isoformat())
    times = sorted(own_times + list_adjacent_times(connection, camera, *bounds, min_frame_count - 1))
    windows = (times[start : start + min_frame_count] for start in range(len(times) - min_frame_count + 1))
    periodic_times = {time for window in windows if _is_periodic(window) for time in window}
    return 2 * len(periodic_times.intersection(own_times)) > len(own_times)


def _is_periodic(times: Sequence[datetime]) -> bool:
    """Return whether distinct `times`, which are truncated to seconds, fit a constant interval."""
    interval = (times[-1] - times[0]) / (len(times) - 1)
    return len(set(times)) == len(times) and all(
        abs(time - times[0] - index * interval).total_seconds() < 1 for index, time in enumerate(times)
    )
