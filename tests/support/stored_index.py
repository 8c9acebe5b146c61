"""Loading of a released version's SQL dump into a test library."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def relocate_paths(text, fixture_name, root):
    """Replace the fixture's root directory with `root`, both in strings and in SQL blob literals."""
    old_root, new_root = f"/{fixture_name}/", f"{root}/"
    return text.replace(old_root.encode().hex().upper(), new_root.encode().hex()).replace(old_root, new_root)


def load_index(library, fixture_name):
    """Create the index from the fixture's dump, with the inodes and ctimes in `library.photo_directory`."""
    script = relocate_paths(
        (DATA_DIRECTORY / fixture_name / "index.sql").read_text(), fixture_name, library.root_directory
    )
    with closing(sqlite3.connect(library.home_directory / "albumd.db")) as connection, connection:
        connection.executescript(script)
        for path, mtime_ns in connection.execute(
            "SELECT path, mtime_ns FROM files UNION SELECT path_text, mtime_ns FROM copies"
        ):
            if os.path.exists(path):
                os.utime(path, ns=(mtime_ns, mtime_ns))
        for (path,) in connection.execute("SELECT path FROM files").fetchall():
            stat_result = os.stat(path)
            connection.execute(
                "UPDATE files SET ctime_ns = ?, inode = ? WHERE path = ?",
                (stat_result.st_ctime_ns, stat_result.st_ino, path),
            )
