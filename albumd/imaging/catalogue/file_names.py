"""Capture dates and screenshot markers in file names."""

import re
from datetime import datetime

# Earlier years do not occur in generated names, and would match more counters.
MIN_YEAR = 1990
# The lookarounds exclude digits within a counter, a hash or a UUID.
_DATE_PATTERN = re.compile(
    r"""(?<!\d)(?<!\d[a-f])(?P<year>(?:19|20)\d\d)(?P<separator>[-_.]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)
    (?:
        (?:[-_T\ ]?|\ [^\W\d]{1,3}\ |\ à\ |\ a\ las?\ |\ alle\ )
        (?P<hour>\d\d|\d(?=[.:]))(?P<time_separator>[-_.:h]?)(?P<minute>\d\d)(?:(?P=time_separator)|m)(?P<second>\d\d)
        (?:\d{3})?(?!\d)(?:\s?(?P<meridiem>[AP])M\b)?
    |(?![\da-f]))""",
    re.VERBOSE | re.IGNORECASE,
)
_UUID_PATTERN = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_SCREENSHOT_PATTERN = re.compile(
    r"screen[ _-]?shot|bildschirmfoto|capture d.[ée]\W?cran|captura de (pantalla|tela)|schermata|schermafbeelding"
    r"|снимок экрана|スクリーンショット|截屏|屏幕截图",
    re.IGNORECASE,
)


def parse_file_name_date(name: str) -> str | None:
    """Return the date in the file `name` as ISO 8601, or None. A date without a valid time is at midnight."""
    for match in _DATE_PATTERN.finditer(_UUID_PATTERN.sub("", name)):
        try:
            date = datetime(int(match["year"]), int(match["month"]), int(match["day"]))
        except ValueError:
            continue
        if not MIN_YEAR <= date.year <= datetime.now().year + 1:
            continue
        hour, minute, second = (int(part or 0) for part in match.group("hour", "minute", "second"))
        if meridiem := match["meridiem"]:
            hour = hour % 12 + (12 if meridiem.upper() == "P" else 0)
        is_valid_time = hour < 24 and minute < 60 and second < 60
        return (date.replace(hour=hour, minute=minute, second=second) if is_valid_time else date).isoformat()
    return None


def is_screenshot_name(name: str) -> bool:
    """Return whether the file `name` is one that an operating system gives to screenshots."""
    return bool(_SCREENSHOT_PATTERN.search(name))
