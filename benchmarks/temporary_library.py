"""Temporary library, driven through the command line."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALBUMD_COMMAND = [sys.executable, "-m", "albumd"]


@dataclass(frozen=True)
class TemporaryLibrary:
    """Library whose ALBUMD_HOME is `home_directory`."""

    home_directory: Path

    @property
    def photo_directory(self) -> Path:
        """Directory that holds the photos."""
        return self.home_directory / "photos"

    @property
    def environment(self) -> dict[str, str]:
        """Environment variables for commands on this library."""
        return os.environ | {"ALBUMD_HOME": str(self.home_directory)}

    def time_command(self, *arguments: str | Path) -> float:
        """Run an albumd command, and return its wall-clock seconds."""
        start = time.perf_counter()
        subprocess.run([*ALBUMD_COMMAND, *arguments], env=self.environment, capture_output=True, check=True)
        return time.perf_counter() - start

    def query_scalar(self, query: str) -> Any:
        """Return the first column of the first row of `query`."""
        with closing(sqlite3.connect(self.home_directory / "albumd.db")) as connection:
            return connection.execute(query).fetchone()[0]


@contextmanager
def create_temporary_library(files: Iterable[bytes] = (), config: str = "") -> Generator[TemporaryLibrary]:
    """Create a library with `files` as 0.jpg, 1.jpg and so on, with old mtimes to avoid the settle delay."""
    with tempfile.TemporaryDirectory() as directory:
        library = TemporaryLibrary(Path(directory))
        library.photo_directory.mkdir()
        (library.home_directory / "config.toml").write_text(config)
        for index, file in enumerate(files):
            (library.photo_directory / f"{index}.jpg").write_bytes(file)
            os.utime(library.photo_directory / f"{index}.jpg", (1e9, 1e9))
        yield library
