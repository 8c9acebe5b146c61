"""Table, JSON and CSV output. Rows are streamed, so output starts immediately and memory use is constant."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

from albumd.cli.terminal import escape_unprintable
from albumd.errors import UsageError
from albumd.filesystem.paths import format_path

Row = Sequence[object]

# Column widths come from this many leading rows. A wider cell in a later row shifts the cells to its right.
WIDTH_SAMPLE_ROWS = 500
# Spreadsheets evaluate a cell with one of these prefixes as a formula, unless an apostrophe precedes it.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")


def check_single_format(**format_flags: bool) -> None:
    """Raise UsageError if more than one of `format_flags` is true."""
    flags = ["-0" if name == "null" else f"--{name}" for name, is_set in format_flags.items() if is_set]
    if len(flags) > 1:
        raise UsageError(f"Choose one of {' and '.join(flags)}.")


def print_table(columns: Sequence[str], rows: Iterable[Row]) -> int:
    """Print aligned columns with numbers right-aligned, and return the row count. Print nothing for no rows."""
    from rich.cells import cell_len

    remaining_rows = iter(rows)
    sample_rows = list(islice(remaining_rows, WIDTH_SAMPLE_ROWS))
    if not sample_rows:
        return 0
    widths = [
        max(cell_len(_format_table_cell(cell)) for cell in column) for column in zip(columns, *sample_rows, strict=True)
    ]
    numeric_flags = [any(isinstance(cell, int | float) for cell in column) for column in zip(*sample_rows, strict=True)]

    def print_row(row: Row) -> None:
        cells = []
        for text, width, is_numeric in zip(map(_format_table_cell, row), widths, numeric_flags, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if is_numeric else text + padding)
        print("  ".join(cells).rstrip())

    print_row(columns)
    row_count = 0
    for row in chain(sample_rows, remaining_rows):
        print_row(row)
        row_count += 1
    return row_count


def print_tab_separated(rows: Iterable[Row]) -> None:
    """Print each of `rows` as one line of escaped, tab-separated values."""
    for row in rows:
        print("\t".join(escape_unprintable(_format_value(cell)) for cell in row))


def print_json(value: object) -> None:
    """Print `value` as indented JSON."""
    print(json.dumps(value, indent=2, default=_convert_to_json))


def print_json_rows(columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Print `rows` as a JSON array with one object per line."""
    keys = _deduplicate_columns(columns)
    separator = "[\n"
    for row in rows:
        sys.stdout.write(separator + json.dumps(dict(zip(keys, map(_convert_to_json, row), strict=True))))
        separator = ",\n"
    print("[]" if separator == "[\n" else "\n]")


def print_csv(columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Print `columns` and `rows` as CSV, escaping text that a spreadsheet would evaluate."""
    is_terminal = sys.stdout.isatty()
    # The csv module writes its own line endings, so disable newline translation on Windows.
    sys.stdout.reconfigure(newline="")  # type: ignore[union-attr]
    writer = csv.writer(sys.stdout)
    for row in chain([columns], rows):
        cells = map(_format_csv_cell, row)
        writer.writerow(map(escape_unprintable, cells) if is_terminal else cells)


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return value.hex() if isinstance(value, bytes) else str(value)


def _format_table_cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else escape_unprintable(_format_value(value))


def _format_csv_cell(value: object) -> str:
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return _format_value(value)


def _convert_to_json(value: object) -> object:
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, datetime):
        return value.astimezone().isoformat(timespec="seconds")
    if isinstance(value, Path):
        return format_path(value)
    return _format_value(value)


def _deduplicate_columns(columns: Sequence[str]) -> list[str]:
    """Return unique JSON keys for `columns`, which a join can repeat: the second `id` becomes `id:1`."""
    keys: list[str] = []
    for column in columns:
        candidates = chain([column], (f"{column}:{suffix}" for suffix in range(1, len(columns) + 1)))
        keys.append(next(key for key in candidates if key not in keys))
    return keys
