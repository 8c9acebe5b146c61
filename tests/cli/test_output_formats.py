import csv
import io
import json
import logging
import os
import unicodedata
from contextlib import redirect_stdout

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from albumd.cli.logging_setup import LineFormatter
from albumd.cli.output_formats import print_csv, print_json_rows, print_tab_separated, print_table
from albumd.cli.progress import format_progress
from albumd.cli.terminal import escape_unprintable

TEXT_STRATEGY = st.text(st.one_of(st.sampled_from('=+-@ \t\r\n\x1b\x9b",'), st.characters(codec="utf-8")))


def capture_stdout(function, *arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as stream:
        function(*arguments)
    stream.flush()
    return stream.buffer.getvalue().decode()


@given(st.binary())
@example("\x9b\u202e\u2028".encode())
def test_escaped_name_has_no_control_characters(name):
    escaped_name = escape_unprintable(os.fsdecode(name))
    assert not {unicodedata.category(character) for character in escaped_name} & {"Cc", "Cs", "Zl", "Zp"}
    assert "\u202e" not in escaped_name


def test_escaping_matches_sql_views_and_preserves_printable_text():
    assert escape_unprintable(os.fsdecode(b"a\xff\x1b\n") + "März 👨‍👩‍👧") == "a\\xff\\x1b\\nMärz 👨‍👩‍👧"


@given(TEXT_STRATEGY)
def test_csv_round_trips_and_escapes_formulas(text):
    (header, _), (cell, number) = csv.reader(
        io.StringIO(capture_stdout(print_csv, [text, "n"], [(text, -1.5)]), newline="")
    )
    assert header == cell
    assert cell in (text, f"'{text}")
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    assert number == "-1.5"


@given(
    st.lists(
        st.tuples(TEXT_STRATEGY, st.one_of(st.none(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)))
    )
)
def test_json_round_trips_with_duplicate_column_names(rows):
    assert json.loads(capture_stdout(print_json_rows, ["id", "id"], rows)) == [
        {"id": first_value, "id:1": second_value} for first_value, second_value in rows
    ]


def test_json_encodes_bytes_and_infinity_as_strings():
    assert json.loads(capture_stdout(print_json_rows, ["a", "b"], [(b"\xff", float("inf"))])) == [
        {"a": "ff", "b": "inf"}
    ]


@given(st.lists(st.tuples(TEXT_STRATEGY, TEXT_STRATEGY)))
def test_tab_separated_row_is_one_line_with_fixed_field_count(rows):
    assert [line.count("\t") for line in capture_stdout(print_tab_separated, rows).splitlines()] == [1] * len(rows)


def test_table_aligns_wide_characters_and_numbers():
    lines = capture_stdout(print_table, ["name", "n"], [("日本語", 0.5), ("a", None), ("b", 12.0)]).splitlines()
    assert lines == ["name         n", "日本語   0.500", "a", "b       12.000"]


def test_progress_includes_rate_and_remaining_time():
    assert format_progress(1000, 100_000, 20) == "1,000 of 100,000, 20.0 photos/s, 1:22:30 left"
    assert (format_progress(0, 5, None), format_progress(1200, None, None)) == ("0 of 5", "1,200")


@pytest.mark.parametrize(("is_journal", "prefix"), [(True, "<4>"), (False, "warning: ")])
def test_newline_in_log_message_is_escaped(is_journal, prefix):
    record = logging.makeLogRecord({"levelno": logging.WARNING, "levelname": "WARNING", "msg": "a\n<0>b.jpg"})
    assert LineFormatter(has_timestamps=False, is_journal=is_journal).format(record) == prefix + "a\\n<0>b.jpg"
