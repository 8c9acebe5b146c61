"""Rules that split a timeline into events, and that title them."""

import calendar
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import groupby

from albumd.db.queries.events import EventPhoto
from albumd.grouping.locations import Coordinates

# Shorter than a night, and longer than a pause within a day out.
MAX_SESSION_GAP = timedelta(hours=6)
# A trip continues across a whole day without photos.
MAX_TRIP_GAP = timedelta(hours=48)
# A directory that spans more time is a collection, such as a camera roll.
MAX_DIRECTORY_SPAN = timedelta(days=23)
# A longer event, such as a season abroad, is split by calendar month. This also bounds an incremental update.
MAX_EVENT_SPAN = timedelta(days=30)
# Capture times are counted instead of files, because the versions and duplicates of a shot share one time.
MIN_CAPTURE_TIME_COUNT = 3
# The share of an event's photos that a directory, city or country needs to be its title.
MIN_TITLE_FRACTION = 0.7

# Words of the directory names that cameras, phones and import tools generate.
_GENERIC_WORDS = frozenset({
    "album", "all", "and", "apple", "backup", "bilder", "camera", "canon", "dcim", "desktop", "download", "downloads",
    "edited", "export", "exports", "files", "foto", "fotos", "folder", "from", "fuji", "google", "gopro", "icloud",
    "image", "images", "img", "import", "imports", "inbox", "iphone", "jpeg", "jpg", "library", "media", "misc", "my",
    "new", "nikon", "originals", "phone", "photo", "photos", "pics", "pictures", "raw", "roll", "scans", "sent",
    "takeout", "telegram", "unsorted", "untitled", "upload", "uploads", "whatsapp",
    *(name.lower() for name in (*calendar.month_name, *calendar.month_abbr)),
})  # fmt: skip
# The DCF standard's directory names, such as 100CANON.
_CAMERA_DIRECTORY_PATTERN = re.compile(r"\d{3}[A-Z\d_]{5}", re.ASCII)


@dataclass
class Session:
    """Consecutive photos without a long gap, all at home or all away."""

    start_time: datetime
    end_time: datetime
    is_away: bool | None = None
    """None if no photo has coordinates."""
    photos: list[EventPhoto] = field(default_factory=list)


def split_events(
    photos: Sequence[EventPhoto],
    is_at_home: Callable[[Coordinates, int], bool],
    is_named_directory: Callable[[int], bool],
) -> list[list[EventPhoto]]:
    """Return the photos of each event, in time order.

    Sessions up to `MAX_TRIP_GAP` apart form one event if both are away from home, or in the same named directory.

    Args:
        photos: In time order.
        is_at_home: Receives coordinates and a year.
        is_named_directory: Receives a directory id.
    """
    sessions = _split_sessions(photos, is_at_home)
    short_directory_ids = _find_short_directories(sessions)
    groups: list[list[Session]] = []
    last_away_session: Session | None = None
    last_away_index = 0
    for session in sessions:
        previous = groups[-1][-1] if groups else None
        if session.is_away and last_away_session and session.start_time - last_away_session.end_time <= MAX_TRIP_GAP:
            # Sessions without coordinates between two parts of a trip belong to it.
            groups[last_away_index:] = [[item for group in groups[last_away_index:] for item in group] + [session]]
        elif (
            previous
            and session.start_time - previous.end_time <= MAX_TRIP_GAP
            and (directory_id := _find_main_directory(session.photos)) in short_directory_ids
            and directory_id == _find_main_directory(previous.photos)
            and is_named_directory(directory_id)
        ):
            groups[-1].append(session)
        else:
            groups.append([session])
        if session.is_away is not None:
            last_away_session, last_away_index = session if session.is_away else None, len(groups) - 1
    events = [event for group in groups for event in _split_long_event(group)]
    return [event for event in events if len({photo.taken_local for photo in event}) >= MIN_CAPTURE_TIME_COUNT]


def is_descriptive_name(directory_name: str) -> bool:
    """Return whether a person chose `directory_name`, as opposed to a date or a generated name."""
    words = re.findall(r"[^\W\d_]{2,}", directory_name.lower())
    return not (_CAMERA_DIRECTORY_PATTERN.fullmatch(directory_name) or _GENERIC_WORDS.issuperset(words))


def find_dominant_value[Value](values: Iterable[Value | None]) -> Value | None:
    """Return the value that makes up `MIN_TITLE_FRACTION` of the `values` that are not None, or None."""
    counts = Counter(value for value in values if value is not None)
    return next((value for value, count in counts.most_common(1) if count >= MIN_TITLE_FRACTION * counts.total()), None)


def build_location_title(photos: Sequence[EventPhoto]) -> str:
    """Return a title from the main city or countries of `photos`, which are in time order, and from their dates."""
    location = find_dominant_value(photo.city for photo in photos)
    location = location or find_dominant_value(photo.country for photo in photos)
    countries = Counter(photo.country for photo in photos if photo.country)
    location = location or " and ".join(country for country, _ in countries.most_common(2))
    dates = format_date_range(photos[0].taken_local, photos[-1].taken_local)
    return f"{location}, {dates}" if location else dates


def format_date_range(starts_at: str, ends_at: str) -> str:
    """Format two ISO 8601 times as a range of days, such as "3–7 August 2026"."""
    start, end = date.fromisoformat(starts_at[:10]), date.fromisoformat(ends_at[:10])
    end_text = f"{end.day} {end:%B} {end.year}"
    if start.year != end.year:
        return f"{start.day} {start:%B} {start.year} – {end_text}"
    if start.month != end.month:
        return f"{start.day} {start:%B} – {end_text}"
    return end_text if start == end else f"{start.day}–{end_text}"


def _split_sessions(photos: Sequence[EventPhoto], is_at_home: Callable[[Coordinates, int], bool]) -> list[Session]:
    sessions: list[Session] = []
    for photo in photos:
        time = datetime.fromisoformat(photo.taken_local)
        is_away: bool | None = None
        if photo.latitude is not None and photo.longitude is not None:
            is_away = not is_at_home((photo.latitude, photo.longitude), time.year)
        if (
            not sessions
            or time - sessions[-1].end_time > MAX_SESSION_GAP
            or {is_away, sessions[-1].is_away} == {True, False}
        ):
            sessions.append(Session(start_time=time, end_time=time))
        session = sessions[-1]
        session.photos.append(photo)
        session.end_time = time
        if is_away is not None:
            session.is_away = is_away
    return sessions


def _split_long_event(sessions: Sequence[Session]) -> list[list[EventPhoto]]:
    photos = [photo for session in sessions for photo in session.photos]
    if sessions[-1].end_time - sessions[0].start_time <= MAX_EVENT_SPAN:
        return [photos]
    return [list(month_photos) for _, month_photos in groupby(photos, lambda photo: photo.taken_local[:7])]


def _find_short_directories(sessions: Sequence[Session]) -> set[int]:
    """Return the ids of the directories whose `sessions` lie within `MAX_DIRECTORY_SPAN`."""
    start_times: dict[int, datetime] = {}
    spans = {}
    for session in sessions:
        for directory_id in {photo.directory_id for photo in session.photos}:
            spans[directory_id] = session.end_time - start_times.setdefault(directory_id, session.start_time)
    return {directory_id for directory_id, span in spans.items() if span <= MAX_DIRECTORY_SPAN}


def _find_main_directory(photos: Sequence[EventPhoto]) -> int:
    return Counter(photo.directory_id for photo in photos).most_common(1)[0][0]
