"""The `reject` command."""

from albumd.cli.pick_reject import ClearOption, PhotosArgument, run_choice_command

EXAMPLES = """
albumd reject IMG_4.jpg IMG_5.jpg
albumd reject IMG_4.jpg --clear
"""


def run_command(photo_paths: PhotosArgument, is_clear: ClearOption = False) -> None:
    """Choose the shots to do without.

    A rejected photo is spare, gets no copy unasked, and is left out of an exported album. No file changes.
    """
    run_choice_command(photo_paths, None if is_clear else "reject")
