"""The `export` command."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from albumd.cli.arguments import DryRunOption, make_positional_argument, open_library
from albumd.cli.filter_options import add_filter_options
from albumd.cli.terminal import format_count, print_stderr, print_stdout
from albumd.errors import AlbumdError, UsageError

if TYPE_CHECKING:
    from albumd.db.queries.photo_list import PhotoQuery
    from albumd.export.album_options import AlbumOptions
    from albumd.export.album_plan import AlbumReport

EXAMPLES = """
albumd export album ~/Best                  # the keepers, in a folder of their own
albumd export album ~/Best ~/Pictures/2024  # only those of this folder
albumd export album ~/Book --since 2024 --until 2024 --top 60 --max-size 3000
albumd export xmp --dry-run                 # which side-cars would change
albumd export xmp ~/Pictures/2024 --stars   # only this folder, and with stars
albumd export xmp --remove                  # take out all that albumd put in
"""


@add_filter_options
def run_command(
    export_kind: Annotated[Literal["album", "xmp"], make_positional_argument("album DEST | xmp")],
    paths: Annotated[list[Path] | None, make_positional_argument("[FOLDER]")] = None,
    *,
    query: PhotoQuery,
    max_side_pixels: Annotated[
        int | None,
        typer.Option("--max-size", metavar="PIXELS", description="album: write JPEGs this large, with no location."),
    ] = None,
    is_location_kept: Annotated[
        bool, typer.Option("--keep-location", description="album: write GPS tags despite --max-size.")
    ] = False,
    is_junk_included: Annotated[
        bool, typer.Option("--include-all", description="album: also documents, screenshots and misfires.")
    ] = False,
    is_reset: Annotated[bool, typer.Option("--reset", description="album: forget its earlier options.")] = False,
    is_dry_run: DryRunOption = False,
    has_ratings: Annotated[
        bool, typer.Option("--stars", description="xmp: give stars by the rank in the burst.")
    ] = False,
    is_removal: Annotated[bool, typer.Option("--remove", description="xmp: take out all that albumd put in.")] = False,
) -> None:
    """Export the keepers as an album, or the findings to other photo programs.

    `album` copies the keepers that pass the filters to DEST, corrected, without documents, screenshots and misfires.
    Run again, it remembers its options, and replaces or removes a file only if that is unmodified and its source
    content is still in the library.

    `xmp` writes keywords, picks and rejects into the side-cars that darktable, digiKam, Immich and Lightroom read.
    Your own stars, labels and keywords stay as they are. No photo is changed.
    """
    from albumd.export.album_options import AlbumOptions

    paths = paths or []
    options = AlbumOptions(
        query=query,
        max_side_pixels=max_side_pixels,
        is_location_kept=is_location_kept,
        is_junk_included=is_junk_included,
    )
    if export_kind == "xmp" and (album_arguments := _format_options(options) + ["--reset"] * is_reset):
        raise UsageError(f"{album_arguments[0]} is for `albumd export album`.")
    if export_kind == "album" and (has_ratings or is_removal):
        raise UsageError("--stars and --remove are for `albumd export xmp`.")
    if has_ratings and is_removal:
        raise UsageError("Give --stars or --remove, not both.")
    if export_kind == "album" and not paths:
        raise UsageError("Name a folder for the album: albumd export album DEST")
    destination = paths.pop(0) if export_kind == "album" else None
    if len(paths) > 1:
        raise UsageError("Name one folder of photos at most.")
    directory = paths[0] if paths else None
    if destination:
        _export_album(destination, directory, options, is_reset=is_reset, is_dry_run=is_dry_run)
    else:
        _export_xmp(directory, is_dry_run=is_dry_run, has_ratings=has_ratings, is_removal=is_removal)


def _export_xmp(directory: Path | None, *, is_dry_run: bool, has_ratings: bool, is_removal: bool) -> None:
    from albumd.cli.progress import show_progress
    from albumd.export.xmp import export_xmp

    with show_progress("Run it again to go on.") as report_progress:
        callback = partial(report_progress, "Exporting")
        report = export_xmp(
            open_library(),
            directory,
            is_dry_run=is_dry_run,
            has_ratings=has_ratings,
            is_removal=is_removal,
            progress_callback=callback,
        )
    paths_by_verb = {"create": report.created_paths, "update": report.updated_paths, "delete": report.deleted_paths}
    for verb, paths in paths_by_verb.items():
        for path in paths:
            print_stdout(f"Would {verb} {path}" if is_dry_run else f"{verb.capitalize()}d {path}")
    for path, reason in report.skipped_files:
        print_stderr(f"Left alone {path}: {reason}")
    file_count_text = format_count(sum(map(len, paths_by_verb.values())), "XMP file")
    skipped_text = f", {len(report.skipped_files):,} left alone" if report.skipped_files else ""
    verb = "would change" if is_dry_run else "changed"
    print_stdout(f"{file_count_text} {verb}, {report.unchanged_count:,} already right{skipped_text}.")


def _export_album(
    destination: Path, directory: Path | None, options: AlbumOptions, *, is_reset: bool, is_dry_run: bool
) -> None:
    from albumd.cli.progress import show_progress
    from albumd.export.album import export_album

    with show_progress("Run it again to go on.") as report_progress:
        report = export_album(
            open_library(),
            destination,
            directory,
            options=options,
            is_reset=is_reset,
            is_dry_run=is_dry_run,
            progress_callback=partial(report_progress, "Writing"),
        )
    if arguments := [*map(str, report.source_directories), *_format_options(report.options)]:
        print_stdout(f"Album options: {shlex.join(arguments)}")
    for path in report.written_paths if is_dry_run else ():
        print_stdout(f"Would write {path}")
    for path in report.removed_paths:
        print_stdout(f"{'Would remove' if is_dry_run else 'Removed'} {path}")
    for path, reason in report.skipped_files:
        print_stderr(f"Left alone {path}: {reason}")
    for path, reason in report.failed_files:
        print_stderr(f"Could not do {path}: {reason}")
    _print_album_summary(report, is_dry_run=is_dry_run)
    if report.failed_files:
        file_count_text = format_count(len(report.failed_files), "file")
        raise AlbumdError(f"{file_count_text} failed. If photos have moved or changed, run `albumd scan`.")


def _format_options(options: AlbumOptions) -> list[str]:
    """Return the command-line arguments that set `options`, apart from its directories."""
    values = vars(options.query) | dict.fromkeys(sorted(options.query.flags), True)
    values |= {
        "flags": None,
        "max_size": options.max_side_pixels,
        "keep_location": options.is_location_kept,
        "include_all": options.is_junk_included,
    }
    arguments = []
    for name, value in values.items():
        if value is not None and value is not False:
            option_name = f"--{name.removesuffix('_id').replace('_', '-')}"
            arguments += [option_name] if value is True else [option_name, str(value)]
    return arguments


def _print_album_summary(report: AlbumReport, *, is_dry_run: bool) -> None:
    verb_prefix = "would be " if is_dry_run else ""
    counts = {f"{verb_prefix}removed": len(report.removed_paths), "already right": report.unchanged_count}
    counts["left alone"] = len(report.skipped_files)
    size_prefix = "about " if is_dry_run and report.options.max_side_pixels else ""
    size_text = f"{size_prefix}{report.written_bytes / 1e6:,.1f} MB"
    written_text = f"{format_count(len(report.written_paths), 'file')} {verb_prefix}written ({size_text})"
    print_stdout(f"{format_count(report.keeper_count, 'keeper')}, {report.corrected_count:,} corrected.")
    print_stdout(", ".join([written_text, *(f"{count:,} {label}" for label, count in counts.items() if count)]) + ".")
    if report.junk_counts:
        junk_text = ", ".join(format_count(count, kind) for kind, count in sorted(report.junk_counts.items()))
        print_stdout(f"Left out: {junk_text}. To include one, pick or rate it. To include them all, add --include-all.")
    if report.unresized_count:
        print_stdout(
            f"Files from an earlier export that keep their full size and any location: {report.unresized_count:,}."
        )
    if report.user_removed_count:
        print_stdout(
            f"Files that you took out of the album, and that stay out: {report.user_removed_count:,}. "
            "To have them all again, export to a new folder."
        )
    if report.excluded_copy_count:
        print_stdout(
            f"Copies left out because you have not accepted their invented eyes: {report.excluded_copy_count:,}. "
            "To include one, accept it in `albumd review` or run `albumd fix PHOTO`, and then export again."
        )
    if report.pending_count:
        print_stdout(
            f"Keepers that still wait for a correction: {report.pending_count:,}. "
            "Run `albumd fix --pending` or `albumd review`, and then export again."
        )
    if report.unavailable_count:
        print_stdout(
            f"Photos that were passed over, being offline, unread or unreadable: {report.unavailable_count:,}."
        )
