"""The `review` command."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from albumd.cli.arguments import open_library
from albumd.cli.terminal import print_stderr, print_stdout

EXAMPLES = """
albumd review                # open the page in your browser
albumd review --no-browser   # only print its link
"""


def run_command(
    is_browser_enabled: Annotated[
        bool, typer.Option("--browser/--no-browser", description="Whether to open the link.")
    ] = True,
) -> None:
    """Open the review page.

    If no daemon serves it, this command does, until Ctrl-C. The link holds a secret: whoever has it, and can reach
    the page, sees your photos.
    """
    from albumd.web.link import get_review_url

    library = open_library()
    if url := get_review_url(library):
        _show_url(url, is_browser_enabled)
        return

    from albumd.web.server import start_review_server

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = start_review_server(library)
    with suppress(KeyboardInterrupt):
        try:
            _show_url(server.url, is_browser_enabled)
            print_stderr("Serving the review page. Ctrl-C stops it.")
            while True:
                # On Windows, Ctrl-C interrupts sleep() but not a wait on a lock.
                time.sleep(60)
        finally:
            server.stop()


def _show_url(url: str, is_browser_enabled: bool) -> None:
    import webbrowser

    from albumd.web.link import build_temporary_link

    print_stdout(url)
    sys.stdout.flush()
    # Without a desktop, webbrowser would start a text browser, which cannot render the page.
    has_desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if is_browser_enabled and has_desktop:
        webbrowser.open(build_temporary_link(url))
