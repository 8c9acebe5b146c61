import os
import signal
import subprocess

import pytest

from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND, TestLibrary

# An escape sequence, a line break, invalid UTF-8, and a spreadsheet formula.
SPECIAL_FILE_NAMES = [
    b"special/a\x1b[31m.jpg",
    b"special/b\n.jpg",
    b"special/c\xff.jpg",
    "special/=日本 'x'.jpg".encode(),
]


def reset_sigint_handler():
    """Restore the default SIGINT handler, because a background test run inherits SIG_IGN."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture(scope="module")
def scanned_library(tmp_path_factory):
    """Scanned library for read-only tests."""
    with TestLibrary(tmp_path_factory.mktemp("scanned")) as library:
        library.add_photo("open.jpg")
        library.add_photo("blink.jpg", pictures.make_blink_portrait())
        library.add_photo("red.jpg", pictures.make_red_eye_portrait())
        library.add_photo("empty.jpg", b"")
        for seed, name in enumerate(SPECIAL_FILE_NAMES):
            library.add_photo(os.fsdecode(name), pictures.make_faceless_image(seed))
        library.special_paths = [os.fsencode(library.photo_directory) + b"/" + name for name in SPECIAL_FILE_NAMES]
        library.first_scan = library.scan_photos()
        yield library


@pytest.fixture
def run_in_terminal():
    """Function that runs a command on a pseudo-terminal, and returns its combined stdout and stderr."""
    pty = pytest.importorskip("pty")

    def run_command(library, *arguments, interrupt_marker=None):
        parent_fd, child_fd = pty.openpty()
        environment = library.environment | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
        streams = {"stdout": child_fd, "stderr": child_fd, "preexec_fn": reset_sigint_handler}
        with subprocess.Popen([*ALBUMD_COMMAND, *arguments], env=environment, **streams) as process:
            os.close(child_fd)
            output = b""
            try:
                while chunk := os.read(parent_fd, 65536):
                    output += chunk
                    if interrupt_marker and interrupt_marker.encode() in output:
                        process.send_signal(signal.SIGINT)
                        interrupt_marker = None
            except OSError:  # Linux raises EIO once the child's end is closed.
                pass
        os.close(parent_fd)
        return output.decode().replace("\r\n", "\n")

    return run_command
