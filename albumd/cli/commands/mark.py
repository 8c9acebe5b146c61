"""The `mark` command."""

from typing import Annotated, Literal

from albumd.cli.arguments import make_positional_argument, open_library
from albumd.cli.fix_report import print_outcomes, raise_if_incomplete
from albumd.cli.terminal import print_stdout

EXAMPLES = """
albumd show IMG_1.jpg   # gives each face's id
albumd mark 42 open     # that was no blink
albumd mark 42 down     # looking down, so leave these eyes alone
albumd mark 42 auto     # let albumd judge again
"""
MAX_FACE_ID = 2**63 - 1


def run_command(
    face_id: Annotated[int, make_positional_argument("FACE_ID", min=0, max=MAX_FACE_ID)],
    eye_state: Annotated[
        Literal["open", "closed", "down", "unknown", "auto"], make_positional_argument("open|closed|down|unknown|auto")
    ],
) -> None:
    """Overrule the verdict on a face's eyes.

    `albumd show` gives a face's id, and `auto` takes a mark back. The mark follows the photo when it moves. A copy
    that the photo already has is updated or withdrawn.
    """
    from albumd.library.actions import mark_face

    report = mark_face(open_library(), face_id, eye_state)
    print_stdout(
        f"Face {face_id} is judged by albumd again."
        if eye_state == "auto"
        else f"Face {face_id} is marked {eye_state}."
    )
    print_outcomes(report)
    raise_if_incomplete(report)
