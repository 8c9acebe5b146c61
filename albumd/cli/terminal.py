"""Human-readable output. File names and metadata are untrusted, so all text is escaped before it is printed."""

import io
import os
import re
import shlex
import subprocess
import sys
from datetime import datetime

# Control characters, line separators, bidirectional overrides, and surrogate escapes of non-UTF-8 bytes.
UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
SURROGATE_ESCAPE_RANGE = range(0xDC80, 0xDD00)


def configure_streams() -> None:
    """Use UTF-8 for pipes and files in any locale, and backslash-escape characters that a terminal cannot encode."""
    # Both streams are None in a Windows process without a console.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def escape_unprintable(text: str) -> str:
    """Replace each match of UNPRINTABLE_PATTERN in `text` with a backslash escape."""
    return UNPRINTABLE_PATTERN.sub(_escape_match, text)


def _escape_match(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    return (
        f"\\x{code_point & 0xFF:02x}"
        if code_point in SURROGATE_ESCAPE_RANGE
        else match[0].encode("unicode_escape").decode()
    )


def print_stdout(line: str = "") -> None:
    """Print an escaped `line` of the command's result."""
    print(escape_unprintable(line))


def print_stderr(line: str = "") -> None:
    """Print an escaped hint, warning or error, after flushing stdout."""
    sys.stdout.flush()
    print(escape_unprintable(line), file=sys.stderr)


def print_next_steps(next_steps: dict[str, str]) -> None:
    """Print `next_steps`, a mapping of suggested commands to their descriptions, to stderr."""
    if next_steps:
        print_stderr()
        print_stderr("Next:")
    width = max(map(len, next_steps), default=0)
    for command, description in next_steps.items():
        print_stderr(f"  {command:{width}}  {description}")


def print_fields(fields: dict[str, object], indent: str = "  ") -> None:
    """Print the names and values of `fields` in two columns, omitting falsy values."""
    visible_fields = {name: value for name, value in fields.items() if value}
    width = max(map(len, visible_fields), default=0)
    for name, value in visible_fields.items():
        print_stdout(f"{indent}{name:{width}}  {value}")


def quote_path(path: str | os.PathLike[str]) -> str:
    """Quote `path` for the platform's shell."""
    return subprocess.list2cmdline([path]) if sys.platform == "win32" else shlex.quote(os.fspath(path))


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format `count` with a noun. `plural` defaults to `singular` plus "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_local_time(timestamp: datetime) -> str:
    """Format `timestamp` in the local time zone, with the weekday."""
    return f"{timestamp.astimezone():%a %Y-%m-%d %H:%M}"
