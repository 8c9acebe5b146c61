"""The `group` command."""

from albumd.cli.group_ungroup import ClearOption, run_grouping_command
from albumd.cli.pick_reject import PhotosArgument

EXAMPLES = """
albumd group IMG_3.jpg IMG_9.jpg           # compare these as one burst
albumd group IMG_3.jpg IMG_9.jpg --clear   # let albumd group them again
"""


def run_command(photo_paths: PhotosArgument, is_clear: ClearOption = False) -> None:
    """Make these photos one burst.

    The burst has exactly these shots. One of them is spare only if it is a retake of another. No file changes.
    """
    run_grouping_command(photo_paths, None if is_clear else "group")
