"""Corruption of decisions.jsonl affects only the corrupt entry, and never an intact index."""

import json
import os
import random
from codecs import BOM_UTF8
from typing import get_args

import pytest

from albumd.config import AppPaths
from albumd.db import journal
from albumd.db.queries.decisions import Decision, record_decisions
from albumd.diagnostics.runner import run_checks
from albumd.library.choices import CHOICES
from albumd.library.decide import EyeMark
from albumd.library.session import Library

PICTURE = ["ab12", 640, 480, ["cd34:1"]]
OUTPUT_DIRECTORY = json.dumps({"setting": "/out\udcff", "mount": "/", "inode": 7})
ENTRIES = [
    [None, ["folder", None, None, None, "/my%20photos"], True],
    [PICTURE, ["mark", 10.5, 20.25, None, "open"], True],
    [PICTURE, ["click", 30.0, 40.0, 3.5, "0.75"], True],
    [PICTURE, ["eyes_from", 10.5, 20.25, None, "ef56 100 200"], True],
    [PICTURE, ["choice", None, None, None, "pick"], True],
    [None, ["output_dir", None, None, None, OUTPUT_DIRECTORY], True],
]
LINES = [json.dumps(entry).encode() for entry in ENTRIES]
EXPECTED_DECISIONS = {tuple(decision) for _, decision, _ in ENTRIES}
MALFORMED_LINES = {
    "arity": LINES[1].replace(b"10.5", b"10,5"),
    "unknown kind": LINES[1].replace(b"mark", b"mbrk"),
    "unknown state": LINES[1].replace(b"open", b"opan"),
    "NaN": LINES[1].replace(b"10.5", b"NaN"),
    "float overflow": LINES[1].replace(b"10.5", b"1e999"),
    "integer overflow": LINES[1].replace(b"640", b"9" * 30),
    "null coordinate": LINES[1].replace(b"10.5", b"null"),
    "string coordinate": LINES[1].replace(b"10.5", b'"10.5"'),
    "null picture": LINES[1].replace(json.dumps(PICTURE).encode(), b"null"),
    "null flag": LINES[1].replace(b"true", b"null"),
    "invalid UTF-8": LINES[1].replace(b"ab12", b"a\xff12"),
    "lone surrogate": LINES[1].replace(b"ab12", rb"\ud800"),
    "score": LINES[2].replace(b"0.75", b"0,75"),
    "donor": LINES[3].replace(b"100 200", b"1000200"),
    "NUL in path": LINES[0].replace(b"%20", b"%00"),
    "output_dir key": LINES[5].replace(b"inode", b"inodd"),
    "nesting": b"[" * 100_000,
    "partial write": LINES[1][:30],
}


@pytest.fixture
def app_paths(tmp_path):
    app_paths = AppPaths.from_directory(tmp_path)
    app_paths.create_directories()
    return app_paths


@pytest.fixture
def journal_path(app_paths):
    path = app_paths.database_path.with_name(journal.FILE_NAME)
    path.write_bytes(b"\n".join(LINES))
    return path


def load_decisions(app_paths):
    with Library.open(app_paths) as library, library.db.begin_read() as connection:
        return set(map(tuple, connection.exec_driver_sql("SELECT kind, x, y, r, value FROM decisions")))


def parse_decisions(path):
    """Return the decisions that a rebuilt index would contain."""
    states = {entry.decision: entry.is_active for _, entry in journal.parse_file(path).entries}
    return {decision for decision, is_active in states.items() if is_active}


@pytest.mark.parametrize("name", MALFORMED_LINES)
def test_malformed_line_is_skipped(journal_path, name):
    journal_path.write_bytes(b"\n".join([*LINES[:2], MALFORMED_LINES[name], *LINES[2:]]))
    assert [line.number for line in journal.parse_file(journal_path).malformed_lines] == [3]
    assert parse_decisions(journal_path) == EXPECTED_DECISIONS


def test_malformed_line_is_reported_once_and_preserved(app_paths, journal_path, caplog):
    data = b"\n".join([*LINES, MALFORMED_LINES["arity"]])
    journal_path.write_bytes(data)
    assert load_decisions(app_paths) == EXPECTED_DECISIONS
    os.utime(journal_path, (1, 1))
    assert load_decisions(app_paths) == EXPECTED_DECISIONS
    [message] = caplog.messages
    assert f"{journal_path}, line 7." in message
    assert journal_path.read_bytes() == data


def test_byte_order_mark_and_crlf_are_valid(app_paths, journal_path, caplog):
    journal_path.write_bytes(BOM_UTF8 + b"\r\n".join(LINES) + b"\r\n")
    assert load_decisions(app_paths) == EXPECTED_DECISIONS
    assert not caplog.messages


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_corrupt_retraction_does_not_restore_decision(app_paths, journal_path, newline):
    with Library.open(app_paths) as library, library.db.begin_write() as connection:
        record_decisions(connection, to_remove=[Decision(1, "choice", value="pick")])
    journal_path.write_bytes(journal_path.read_bytes().replace(b"false", b"fallse").replace(b"\n", newline))
    assert load_decisions(app_paths) == parse_decisions(journal_path) == EXPECTED_DECISIONS - {tuple(ENTRIES[4][1])}


def test_doctor_repairs_corruption_that_preserves_size_and_mtime(app_paths, journal_path):
    load_decisions(app_paths)
    stat_result = journal_path.stat()
    journal_path.write_bytes(journal_path.read_bytes().replace(b"10.5", b"10,5"))
    os.utime(journal_path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    assert any(check.category == "previews" for check in run_checks(app_paths))
    assert parse_decisions(journal_path) == EXPECTED_DECISIONS


def flip_bit(data, offset, bit):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


def test_any_flipped_bit_loses_at_most_one_decision(journal_path):
    data, rng = journal_path.read_bytes(), random.Random(0)
    for offset in range(len(data)):
        journal_path.write_bytes(flip_bit(data, offset, rng.randrange(8)))
        assert len(EXPECTED_DECISIONS - parse_decisions(journal_path)) <= (data[offset] != ord("\n")), offset


def test_random_corruption_leaves_an_intact_index_unchanged(app_paths, journal_path):
    rng = random.Random(1)
    load_decisions(app_paths)
    for iteration in range(20):
        data = journal_path.read_bytes()
        for _ in range(3):
            data = flip_bit(data, rng.randrange(len(data)), rng.randrange(8))
        data = rng.choice([data, data[: rng.randrange(len(data))], data + b"\n" + rng.randbytes(20)])
        journal_path.write_bytes(data)
        os.utime(journal_path, (iteration, iteration))
        assert load_decisions(app_paths) == parse_decisions(journal_path) == EXPECTED_DECISIONS
        assert journal_path.read_bytes().startswith(data)


def test_every_mark_and_choice_is_valid(journal_path):
    decisions = {("mark", 1.0, 2.0, None, state) for state in get_args(EyeMark) if state != "auto"}
    decisions |= {("choice", None, None, None, choice) for choice in CHOICES}
    journal.append_entries(journal_path, [journal.JournalEntry(PICTURE, decision, True) for decision in decisions])
    assert parse_decisions(journal_path) == EXPECTED_DECISIONS | decisions
