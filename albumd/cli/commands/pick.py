"""The `pick` command."""

from albumd.cli.pick_reject import ClearOption, PhotosArgument, run_choice_command

EXAMPLES = """
albumd pick IMG_3.jpg           # keep this shot of its burst
albumd pick IMG_3.jpg --clear   # let albumd choose again
"""


def run_command(photo_paths: PhotosArgument, is_clear: ClearOption = False) -> None:
    """Choose the shots to keep.

    A pick leads its burst and is never spare. No file changes.
    """
    run_choice_command(photo_paths, None if is_clear else "pick")
