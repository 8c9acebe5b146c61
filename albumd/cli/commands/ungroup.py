"""The `ungroup` command."""

from albumd.cli.group_ungroup import ClearOption, run_grouping_command
from albumd.cli.pick_reject import PhotosArgument

EXAMPLES = """
albumd ungroup IMG_3.jpg           # it is not the same moment as the others
albumd ungroup IMG_3.jpg --clear   # let albumd group it again
"""


def run_command(photo_paths: PhotosArgument, is_clear: ClearOption = False) -> None:
    """Take photos out of their bursts.

    They are then spare only if you reject them. No file changes.
    """
    run_grouping_command(photo_paths, None if is_clear else "ungroup")
