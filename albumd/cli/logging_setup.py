"""Logging configuration: plain lines for commands, timestamps for the daemon, priorities for systemd's journal."""

import logging
import os
import sys
from pathlib import Path

from albumd.cli.terminal import escape_unprintable

MAX_LOG_FILE_BYTES = 5_000_000
SYSLOG_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class LineFormatter(logging.Formatter):
    """Formatter that writes each message on one line, so that a file name cannot forge a log entry."""

    def __init__(self, *, has_timestamps: bool, is_journal: bool) -> None:
        super().__init__()
        self._has_timestamps = has_timestamps
        self._is_journal = is_journal

    def format(self, record: logging.LogRecord) -> str:
        """Return the escaped message of `record`, followed by its traceback lines, each with a prefix."""
        lines = [record.getMessage()]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n".join(self._format_prefix(record) + escape_unprintable(line) for line in lines)

    def _format_prefix(self, record: logging.LogRecord) -> str:
        if self._is_journal:
            return f"<{SYSLOG_PRIORITIES.get(record.levelno, 6)}>"
        timestamp = self.formatTime(record, "%Y-%m-%d %H:%M:%S ") if self._has_timestamps else ""
        return timestamp + (f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else "")


class StderrHandler(logging.Handler):
    """Handler that resolves `sys.stderr` per record, because a progress bar replaces it with a proxy."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write `record` to the current `sys.stderr`."""
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


def configure_logging(*, is_daemon: bool = False, is_verbose: bool = False, log_path: Path | None = None) -> None:
    """Log to the rotating file `log_path`, or to stderr.

    The level is WARNING for commands, which print their own results, INFO if `is_daemon`, and DEBUG if `is_verbose`.
    """
    handler: logging.Handler = StderrHandler()
    if log_path:
        from logging.handlers import RotatingFileHandler

        # A service logs to the data directory, which may not exist yet.
        log_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        handler = RotatingFileHandler(log_path, maxBytes=MAX_LOG_FILE_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(LineFormatter(has_timestamps=is_daemon, is_journal=not log_path and _is_stderr_journal()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("albumd").setLevel(
        logging.DEBUG if is_verbose else logging.INFO if is_daemon else logging.WARNING
    )


def _is_stderr_journal() -> bool:
    """Compare JOURNAL_STREAM with stderr, as systemd.exec(5) advises, because child processes inherit it."""
    if not (journal_stream := os.environ.get("JOURNAL_STREAM")):
        return False
    stderr_stat = os.fstat(sys.stderr.fileno())
    return journal_stream == f"{stderr_stat.st_dev}:{stderr_stat.st_ino}"
