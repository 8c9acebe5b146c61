"""The decision journal, `decisions.jsonl` beside the index: one JSON line per added or removed decision."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter
from sqlalchemy import Connection

from albumd.db.database import PRIVATE_FILE_MODE, IndexUnavailableError
from albumd.db.decision_schema import DecisionFields, Text, validate_decision

FILE_NAME = "decisions.jsonl"

type _Dimension = Annotated[int, Field(gt=0, lt=2**31)]
type _EntryFields = tuple[tuple[Text, _Dimension, _Dimension, list[Text]] | None, DecisionFields, bool]

_ENTRY_START = rb'\[(?:null, \[|\[")'
# Finds the intact entries in a malformed line: a corrupt newline joins two lines.
_EMBEDDED_ENTRY = re.compile(rb"%b(?:(?!%b).)*?\], (?:true|false)\]" % (_ENTRY_START, _ENTRY_START))


class PictureKeys(NamedTuple):
    """The values that identify a picture in a rebuilt index."""

    hash: str
    width: int
    height: int
    keys: Sequence[str]


class JournalEntry(NamedTuple):
    """The addition (`is_active`) or removal of one decision."""

    picture: PictureKeys | None
    decision: tuple[Any, ...]
    """The decision's kind, x, y, r and value."""
    is_active: bool


class JournalLine(NamedTuple):
    """One line of the journal. `number` starts at 1."""

    number: int
    offset_bytes: int
    content: bytes


@dataclass(frozen=True)
class ParsedJournal:
    """The journal's bytes, valid entries and malformed lines."""

    data: bytes
    entries: list[tuple[int, JournalEntry]]
    """Pairs of a line's byte offset and a valid entry on that line."""
    malformed_lines: list[JournalLine]

    def get_replay_offset(self, applied_size_bytes: int) -> int:
        """Return the byte offset at which to resume, for an index that has applied `applied_size_bytes`."""
        # A shorter journal is an old backup or was truncated. A newline at that offset indicates a pure append.
        if self.data[applied_size_bytes : applied_size_bytes + 1] in (b"", b"\n"):
            return applied_size_bytes
        # The file was edited or replaced. A malformed line may have retracted any earlier entry, so for those
        # entries the index takes precedence.
        offsets = (line.offset_bytes for line in self.malformed_lines)
        return max((offset for offset in offsets if offset <= applied_size_bytes), default=0)


def get_path(connection: Connection) -> Path:
    """Return the path of the journal for the index that `connection` is open on."""
    index_path: Path = connection.get_execution_options()["index_path"]
    return index_path.with_name(FILE_NAME)


def get_file_state(path: Path) -> dict[str, str]:
    """Return the `app_state` values that detect a change to the journal at `path`."""
    size_bytes, mtime_ns = ((stat_result := path.stat()).st_size, stat_result.st_mtime_ns) if path.exists() else (0, 0)
    return {"journal_size": str(size_bytes), "journal_mtime_ns": str(mtime_ns)}


def parse_file(path: Path) -> ParsedJournal:
    """Parse the journal at `path`. Any content is accepted, and the file is never modified."""
    try:
        data = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise IndexUnavailableError(f"Cannot read your decisions from {path}: {error.strerror}.") from error
    journal, offset = ParsedJournal(data, [], []), 0
    for number, raw_line in enumerate(data.splitlines(keepends=True), 1):
        content = raw_line.removeprefix(BOM_UTF8).strip()
        if entry := _parse_entry(content):
            journal.entries.append((offset, entry))
        elif content:
            journal.malformed_lines.append(JournalLine(number, offset, content))
            embedded_entries = map(_parse_entry, _EMBEDDED_ENTRY.findall(content))
            journal.entries.extend((offset, entry) for entry in embedded_entries if entry)
        offset += len(raw_line)
    return journal


def _parse_entry(content: bytes) -> JournalEntry | None:
    with suppress(ValueError, RecursionError):
        picture, decision, is_active = _get_entry_adapter().validate_json(content, strict=True)
        validate_decision(decision, has_picture=picture is not None)
        return JournalEntry(PictureKeys(*picture) if picture else None, decision, is_active)
    return None


@cache
def _get_entry_adapter() -> TypeAdapter[_EntryFields]:
    """Return the entry validator. It is built lazily, because most commands never parse the journal."""
    return TypeAdapter(_EntryFields)


def append_entries(path: Path, entries: Sequence[JournalEntry]) -> None:
    """Append `entries` to the journal at `path`, and fsync it."""
    if entries:
        try:
            with open(path, "a", opener=lambda name, flags: os.open(name, flags, PRIVATE_FILE_MODE)) as file:
                # The newline precedes each entry, in case the previous write was partial.
                file.write("".join(f"\n{json.dumps(entry)}" for entry in entries))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise IndexUnavailableError(f"Cannot write your decision to {path}: {error.strerror}.") from error
