"""The entry point of the `albumd` command."""

import gc
import sys

INTERRUPTED_EXIT_CODE = 130


def main() -> None:
    """Run the command in `sys.argv`, and exit with its exit code."""
    # Imports create no garbage, yet collection takes a third of a short command's time. `open_library` re-enables it.
    gc.disable()
    # The import is inside the try block, so that Ctrl-C during start-up prints no traceback.
    try:
        from albumd.cli.app import run_command

        sys.exit(run_command())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)


if __name__ == "__main__":
    main()
