"""The `show` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from albumd.cli.arguments import JsonOption, make_positional_argument, open_library
from albumd.cli.output_formats import print_json, print_table
from albumd.cli.terminal import print_fields, print_stderr, print_stdout, quote_path
from albumd.errors import AlbumdError

if TYPE_CHECKING:
    from albumd.library.queries.photo_details import PhotoDetails, ViewRow
    from albumd.library.session import Library

EXAMPLES = """
albumd show IMG_1.jpg
albumd show IMG_1.jpg --draw ~/faces.jpg   # see which face has which id
albumd show IMG_1.jpg --json
"""
FACE_SCORE_COLUMNS = {
    "closed": "closed_score",
    "left": "left_closed_score",
    "right": "right_closed_score",
    "red": "red_score",
    "sharp": "sharpness",
    "light": "exposure",
    "smile": "smile",
    "facing": "facing",
    "quality": "quality",
}
METHOD_LABELS = {
    "pupil": "red eye corrected",
    "donor": "eyes borrowed",
    "motion": "eyes borrowed from its own video",
    "pca": "eyes invented",
}


def run_command(
    photo_path: Annotated[Path, make_positional_argument("PHOTO")],
    drawing_path: Annotated[
        Path | None,
        typer.Option("--draw", metavar="OUT", description="Write the photo with its faces marked, as a .jpg or .png."),
    ] = None,
    is_json: JsonOption = False,
) -> None:
    """Show one photo's faces and scores.

    Scores run from 0 to 1. Left and right are the person's own. --draw replaces no file but an earlier drawing.
    """
    from albumd.library.queries.photo_details import get_photo_details

    library = open_library()
    if not (details := get_photo_details(library, photo_path)):
        raise AlbumdError(f"{photo_path} {_explain_missing_photo(library, photo_path)}")
    if drawing_path:
        from albumd.export.annotation import write_annotated_image

        write_annotated_image(library, details, drawing_path)
    if is_json:
        related_rows = {"faces": details.faces, "red_eyes": details.red_eyes, "corrections": details.corrections}
        print_json(details.photo | related_rows)
    else:
        _print_details(details)
    if drawing_path:
        print_stderr(f"Wrote {drawing_path}")


def _explain_missing_photo(library: Library, path: Path) -> str:
    from albumd.imaging.formats import is_photo_name
    from albumd.library.watch_roots import find_watch_root

    if not path.exists():
        return "does not exist."
    if not is_photo_name(path.name):
        return "is not a photo that albumd indexes."
    if find_watch_root(library, path):
        return "is not in the index. If it is new, run `albumd scan`; hidden and excluded files are skipped."
    return f"is not in the index. To add its folder: albumd scan {quote_path(path.parent)}"


def _print_details(details: PhotoDetails) -> None:
    photo = details.photo
    print_stdout(photo["path"])
    print_fields(
        {
            "Status": photo["status"] != "ok" and ": ".join(filter(None, (photo["status"], photo["error"]))),
            "Size": photo["width"] and f"{photo['width']} x {photo['height']}",
            "Taken": photo["taken_at"],
            "Camera": photo["camera"],
            "Lens": photo["lens"],
            "Place": ", ".join(filter(None, (photo["city"], photo["country"]))),
            "Caption": photo["caption"],
            "Rating": photo["rating"],
            "Video": photo["motion_note"] or (photo["has_motion"] and "yes"),
            "Faces": photo["face_count"] == 0 and "none",
            "People": ", ".join(f"{face['person']} (face {face['id']})" for face in details.faces if face["person"]),
            "Quality": photo["quality"] is not None and f"{photo['quality']:.2f}",
            "Focus": photo["blurry"] and "blurry",
            "Versions": ", ".join(details.version_paths),
            "Burst": photo["burst_id"] and _format_burst_position(details),
            "Choice": photo["choice"] or (photo["spare"] and "none, so it is spare"),
            "Fix": photo["fix_status"] != "none" and ": ".join(filter(None, (photo["fix_status"], photo["fix_note"]))),
            "Copy": photo["fixed_path"],
            "Changes": ", ".join(dict.fromkeys(map(_format_correction, details.corrections))),
        }
    )
    if details.faces:
        print_stdout()
        print_table(
            ("face", "eyes", *FACE_SCORE_COLUMNS, "yaw", "pitch", "x,y", "size"), map(_build_face_row, details.faces)
        )
    if details.red_eyes:
        print_stdout()
        rows = [
            (_format_point(eye), round(eye["r"]), eye["face_id"], round(eye["score"], 2), eye["source"])
            for eye in details.red_eyes
        ]
        print_table(("red eye", "radius", "face", "score", "found by"), rows)


def _format_burst_position(details: PhotoDetails) -> str:
    photo = details.photo
    position = f"{photo['burst_id']}, number {photo['burst_rank']} of {details.burst_size}"
    return ": ".join(filter(None, (position, photo["burst_reason"])))


def _build_face_row(face: ViewRow) -> tuple[object, ...]:
    note = "marked" if face["mark"] else face["reason"]
    eye_state_text = f"{face['eye_state']} ({note})" if note else face["eye_state"]
    scores = [None if face[column] is None else f"{face[column]:.2f}" for column in FACE_SCORE_COLUMNS.values()]
    return (
        face["id"],
        eye_state_text,
        *scores,
        round(face["yaw"]),
        round(face["pitch"]),
        _format_point(face),
        round(face["w"]),
    )


def _format_point(row: ViewRow) -> str:
    return f"{row['x']:.0f},{row['y']:.0f}"


def _format_correction(correction: ViewRow) -> str:
    face_suffix = f" (face {correction['face_id']})" if correction["face_id"] else ""
    return ("face replaced" if correction["kind"] == "face" else METHOD_LABELS[correction["method"]]) + face_suffix
