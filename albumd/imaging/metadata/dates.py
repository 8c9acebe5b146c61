"""Parsing and comparison of capture dates, represented as ISO 8601 text."""

import re
from datetime import UTC, datetime, timedelta

from albumd.imaging.metadata import xmp

# XMP allows a year or year and month alone, which is common for scanned prints.
_DATE_PATTERN = re.compile(
    r"(\d{4})(?:\D(\d\d?)(?:\D(\d\d?)(?:\D+(\d\d?)\D(\d\d?)(?:[:.](\d\d?)(\.\d{1,9})?\d*)?)?)?)?\s*(.*)", re.ASCII
)
_OFFSET_PATTERN = re.compile(r"[+-](0\d|1[0-4]):[0-5]\d", re.ASCII)
_MAX_UTC_OFFSET = timedelta(hours=14)
# Some programs write year 1 for an unknown date.
_MIN_YEAR = "1800"
# Programs write corrected dates to the first group. The second may hold only the file's creation date.
DATE_TAKEN_PROPERTIES = ("exif:DateTimeOriginal", "photoshop:DateCreated")
DATE_CREATED_PROPERTIES = ("xmp:CreateDate", "exif:DateTimeDigitized")


def parse_date(text: str) -> str | None:
    """Convert an EXIF or XMP date to ISO 8601, keeping sub-seconds and UTC offset. Return None if `text` is invalid."""
    if not (match := _DATE_PATTERN.fullmatch(text.strip())) or (match[8] and match[4] is None and match[3] is None):
        return None
    year, month, day = (int(part or 1) for part in match.group(1, 2, 3))
    hour, minute, second = (int(part or 0) for part in match.group(4, 5, 6))
    try:
        # Some Android phones write hour 0 as 24, with the correct day.
        local_time = datetime(year, month, day, 0 if hour == 24 else hour, minute, second)
    except ValueError:
        return None
    offset = "+00:00" if match[8] == "Z" else match[8]
    return local_time.isoformat() + (match[7] or "") + (offset if _OFFSET_PATTERN.fullmatch(offset) else "")


def find_xmp_date(rdf: xmp.Element, properties: tuple[str, ...]) -> str | None:
    """Return the first valid date among `properties` in `rdf`, or None."""
    descriptions = xmp.get_descriptions(rdf)
    dates = (parse_date(xmp.get_value(descriptions, name) or "") for name in properties)
    return next((date for date in dates if date and date >= _MIN_YEAR), None)


def parse_timestamp(seconds: object) -> str | None:
    """Convert a Takeout Unix timestamp to the system time zone. Return None if invalid or 0 (unknown)."""
    try:
        timestamp = int(str(seconds))
        return datetime.fromtimestamp(timestamp, UTC).astimezone().isoformat() if timestamp else None
    except ValueError, OverflowError, OSError:
        return None


def is_redundant_date(date: str, embedded_date: str) -> bool:
    """Return whether a sidecar's `date` repeats `embedded_date`: the same second in any time zone, or only its day."""
    sidecar_time, embedded_time = (datetime.fromisoformat(s).replace(microsecond=0) for s in (date, embedded_date))
    return sidecar_time == embedded_time or date[:19] == embedded_date[:19] or date == f"{embedded_date[:10]}T00:00:00"


def is_within_time_zone_range(instant: str, embedded_date: str) -> bool:
    """Return whether `instant` equals the local time `embedded_date` in some time zone."""
    camera_time = datetime.fromisoformat(embedded_date[:19]).replace(tzinfo=UTC)
    return abs(datetime.fromisoformat(instant) - camera_time) <= _MAX_UTC_OFFSET
