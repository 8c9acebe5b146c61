"""The `fix` command."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from albumd.cli.arguments import DryRunOption, make_positional_argument, open_library
from albumd.cli.fix_report import print_invention_hint, print_outcomes, raise_if_incomplete
from albumd.cli.terminal import format_count, print_next_steps, print_stdout, quote_path
from albumd.errors import UsageError

EXAMPLES = """
albumd fix --pending --dry-run          # how many copies, and how large
albumd fix --pending ~/Pictures/2024    # only this folder
albumd fix --pending --invent           # also invent eyes for plain blinks
albumd fix --pending --no-invent        # real corrections only
albumd fix IMG_1.jpg IMG_2.jpg          # these two, even after an undo
albumd fix IMG_1.jpg --best-take        # also replace faces that look away
albumd fix IMG_1.jpg --at 1210,845      # a red eye that was missed
albumd fix A.jpg --eyes-from B.jpg      # borrow from this photo
"""


def run_command(
    paths: Annotated[list[Path] | None, make_positional_argument("PHOTO")] = None,
    is_pending: Annotated[
        bool, typer.Option("--pending", description="Fix every photo that waits for a copy.")
    ] = False,
    is_dry_run: DryRunOption = False,
    point_text: Annotated[
        str | None,
        typer.Option(
            "--at", metavar="X,Y", description="A missed red eye, in pixels from the upright photo's top left."
        ),
    ] = None,
    donor_path: Annotated[
        Path | None,
        typer.Option(
            "--eyes-from", metavar="OTHER", description="Borrow open eyes from this photo. The choice is kept."
        ),
    ] = None,
    is_invent: Annotated[
        bool,
        typer.Option("--invent", description="With --pending: invent eyes for every plain blink that has no donor."),
    ] = False,
    is_real_only: Annotated[
        bool, typer.Option("--no-invent", description="Make real corrections only: invent no eyes.")
    ] = False,
    is_best_take: Annotated[
        bool, typer.Option("--best-take", description="Also replace faces that look away or grimace, from the burst.")
    ] = False,
) -> None:
    """Write corrected copies.

    Name the photos, or say --pending, with one folder at most. The copy of IMG_1.jpg is IMG_1.fixed.jpg, beside it
    or under [fix] output_dir. `albumd undo` removes it.
    """
    paths = paths or []
    if point_text is not None and (is_pending or len(paths) != 1):
        raise UsageError("--at takes one photo: albumd fix PHOTO --at X,Y")
    if donor_path is not None and (is_pending or point_text is not None or len(paths) != 1):
        raise UsageError("--eyes-from takes one photo: albumd fix PHOTO --eyes-from OTHER")
    if is_best_take and (is_pending or point_text is not None or donor_path is not None):
        raise UsageError(
            "--best-take goes with the photos that you name, and with no other request: albumd fix PHOTO --best-take"
        )
    if is_invent and is_real_only:
        raise UsageError("--invent and --no-invent are mutually exclusive.")
    if is_invent and not is_pending:
        raise UsageError("--invent requires --pending. `albumd fix PHOTO` invents eyes without it.")
    if is_pending and len(paths) > 1:
        raise UsageError("--pending takes one folder at most.")
    if not is_pending and (is_dry_run or not paths):
        raise UsageError(
            "--dry-run goes with --pending." if is_dry_run else "Name the photos to fix, or say --pending."
        )
    point = None if point_text is None else _parse_point(point_text)
    directory = paths[0] if is_pending and paths else None
    is_invention_allowed = is_invent if is_invent or is_real_only else None
    if is_dry_run:
        _print_estimate(directory, is_invention_allowed=is_invention_allowed)
        return

    from albumd.cli.progress import show_progress
    from albumd.library import actions
    from albumd.library.choices import list_spare_paths

    library = open_library()
    with show_progress("Finished copies are kept; `albumd list --pending` shows the rest.") as report_progress:
        callback = partial(report_progress, "Fixing")
        if is_pending:
            report = actions.fix_pending_photos(
                library, directory, is_invention_allowed=is_invention_allowed, progress_callback=callback
            )
        elif donor_path:
            report = actions.fix_with_donor(library, paths[0], donor_path, is_invention_allowed=not is_real_only)
        elif point:
            report = actions.add_red_eye(library, paths[0], *point)
        else:
            report = actions.fix_photos(
                library,
                paths,
                is_invention_allowed=not is_real_only,
                is_best_take=is_best_take,
                progress_callback=callback,
            )
    print_outcomes(report)
    if not report.outcomes:
        print_stdout("No photo waits for a copy.")
    if not is_pending:
        for path in list_spare_paths(library, [outcome.path for outcome in report.outcomes if outcome.copy_path]):
            print_stdout(f"{path.name} is spare, so an album leaves it out. To keep it: albumd pick {quote_path(path)}")
    print_invention_hint(report.inventable_photo_count, report.index_gap, directory)
    raise_if_incomplete(report)
    if report.count_outcomes("fixed"):
        print_next_steps(
            {"albumd review": "compare before and after", "albumd undo PHOTO": "remove a copy that you dislike"}
        )


def _parse_point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        x = y = math.nan
    if not (math.isfinite(x) and math.isfinite(y)):
        raise UsageError(f"--at takes two numbers, like 1210,845, not {text}.")
    return x, y


def _print_estimate(directory: Path | None, *, is_invention_allowed: bool | None) -> None:
    from rich.filesize import decimal

    from albumd.library.actions import estimate_pending_fixes

    estimate = estimate_pending_fixes(open_library(), directory, is_invention_allowed=is_invention_allowed)
    # With --invent, the estimate already includes these photos unless the index has a gap.
    excluded_count = estimate.inventable_photo_count if estimate.index_gap or not is_invention_allowed else 0
    if not estimate.photo_count:
        print_stdout("Would write 0 copies.")
        print_invention_hint(excluded_count, estimate.index_gap, directory)
        return
    copy_count_text = format_count(estimate.photo_count, "copy", "copies")
    print_stdout(f"Would write up to {copy_count_text}, of about {decimal(estimate.size_bytes)} in all.")
    if estimate.red_eye_photo_count:
        print_stdout(f"Nearly certain: {format_count(estimate.red_eye_photo_count, 'photo')} with red eyes.")
    if estimate.closed_eye_photo_count:
        count_text = format_count(estimate.closed_eye_photo_count, "photo")
        print_stdout(
            f"Not certain: {count_text} with closed eyes only, which get a copy only if the opened eyes look right."
        )
    if estimate.borrowed_face_count or estimate.invented_face_count:
        borrowed_text = format_count(estimate.borrowed_face_count, "face")
        invented_text = format_count(estimate.invented_face_count, "face")
        print_stdout(f"Up to {borrowed_text} would get borrowed eyes, and up to {invented_text} invented eyes.")
    print_invention_hint(excluded_count, estimate.index_gap, directory)
    extra_steps = (
        {"albumd fix --pending --no-invent": "make real corrections only"} if estimate.invented_face_count else {}
    )
    print_next_steps({"albumd list --pending": "see which photos"} | extra_steps)
