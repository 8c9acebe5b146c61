"""Index upgrades: back up the file, run Alembic, and recreate the views and triggers."""

import logging
import sqlite3
import zlib
from contextlib import closing
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection

from albumd.db.database import PRIVATE_FILE_MODE, CorruptIndexError, Database, IndexUnavailableError
from albumd.db.triggers import build_trigger_statements
from albumd.errors import AlbumdError
from albumd.resources import MIGRATIONS_DIRECTORY

log = logging.getLogger(__name__)

MAX_BACKUPS = 3
OBSOLETE_VIEWS = (
    "fix_bases",
    "fix_stages",
    "fix_states",
    "files_put_aside",
    "judged_faces",
    "judged_pupils",
    "kept_pupils",
    "live_tallies",
    "reviewed",
    "twins",
)

_RECOUNT_SQL = "REPLACE INTO picture_counts SELECT * FROM computed_picture_counts"


class NewerIndexError(AlbumdError):
    """An index whose schema revision is from a later albumd version."""


def migrate_database(db: Database, migrations_directory: Path = MIGRATIONS_DIRECTORY) -> None:
    """Create or upgrade the index. If it is current, only its version is read and Alembic is not imported."""
    checksum = _compute_schema_checksum(migrations_directory)
    if not db.path.exists():
        with db.acquire_write_lock():
            if not db.path.exists():
                _create_index(db.path, checksum, migrations_directory)
    if _is_current(db, checksum, migrations_directory):
        return
    with db.acquire_write_lock(), db.translate_errors():
        if not _is_current(db, checksum, migrations_directory):  # another process may have upgraded it
            _upgrade_schema(db, checksum, migrations_directory)


def list_backups(index_path: Path) -> list[Path]:
    """Return the pre-migration backups of `index_path`, newest first."""
    return sorted(index_path.with_name("backups").glob("albumd-*.db"), reverse=True)


def _create_index(index_path: Path, checksum: int, directory: Path) -> None:
    """Build the index under a temporary name, so that an empty file at `index_path` is never a partial creation."""
    temporary_db = Database(index_path.with_suffix(".new"))
    try:
        # SQLite would apply a stale WAL file to the new index.
        for pattern in (f"{temporary_db.path.name}*", f"{index_path.name}-*"):
            for stale_path in list(index_path.parent.glob(pattern)):
                stale_path.unlink()
        temporary_db.path.touch(PRIVATE_FILE_MODE)
        with closing(temporary_db), temporary_db.translate_errors():
            _upgrade_schema(temporary_db, checksum, directory)
        temporary_db.path.rename(index_path)
    except OSError as error:
        raise IndexUnavailableError(f"Cannot create the index {index_path}: {error.strerror}.") from error


def _compute_schema_checksum(directory: Path) -> int:
    paths = [*directory.glob("versions/*.py"), *directory.glob("views/*.sql")]
    text = b"".join(map(Path.read_bytes, sorted(paths))) + "".join(build_trigger_statements()).encode()
    return zlib.crc32(text) >> 1  # user_version is signed


def _is_current(db: Database, checksum: int, directory: Path) -> bool:
    with db.begin_read() as connection:
        if not (revision := _get_revision(connection)):
            raise CorruptIndexError(db.path, "the file is empty")
        if not any(path.name.startswith(f"{revision}_") for path in directory.glob("versions/*.py")):
            raise NewerIndexError(f"The index {db.path} was made by a newer albumd, and is untouched. Upgrade albumd.")
        return bool(connection.exec_driver_sql("PRAGMA user_version").scalar() == checksum)


def _get_revision(connection: Connection) -> str | None:
    if not connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").first():
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade_schema(db: Database, checksum: int, directory: Path) -> None:
    from alembic import command
    from alembic.config import Config

    logging.getLogger("alembic").setLevel(logging.WARNING)
    with db.engine.connect() as connection:
        connection.detach()  # prevents the pool from reusing a connection with these pragmas
        if _get_revision(connection):
            _create_backup(db.path)
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # Alembic alters a table by dropping it, which would cascade to its child tables.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        views = {path.stem: path.read_text("utf-8") for path in directory.glob("views/*.sql")}
        quote_identifier = connection.dialect.identifier_preparer.quote_identifier
        for object_type, name, sql in connection.exec_driver_sql("SELECT type, name, sql FROM sqlite_master").all():
            if object_type in ("trigger", "view"):
                connection.exec_driver_sql(f"DROP {object_type} IF EXISTS {quote_identifier(name)}")
            # A user's view is recreated too, because ALTER TABLE fails while any view refers to a dropped one.
            if object_type == "view" and name not in OBSOLETE_VIEWS:
                views.setdefault(name, sql)

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(directory).replace("%", "%%"))
        command.upgrade(config, "head")

        for sql in (*views.values(), *build_trigger_statements(), _RECOUNT_SQL, f"PRAGMA user_version = {checksum}"):
            connection.exec_driver_sql(sql)
        connection.commit()


def _create_backup(index_path: Path) -> None:
    backup_path = index_path.with_name("backups") / f"albumd-{datetime.now():%Y%m%d-%H%M%S}.db"
    temporary_path = backup_path.with_name("unfinished")
    try:
        backup_path.parent.mkdir(0o700, exist_ok=True)
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(PRIVATE_FILE_MODE)
        with closing(sqlite3.connect(index_path)) as source, closing(sqlite3.connect(temporary_path)) as target:
            source.backup(target)
        temporary_path.replace(backup_path)
        for old_path in [path for path in list_backups(index_path) if path != backup_path][MAX_BACKUPS - 1 :]:
            old_path.unlink()
    except OSError as error:
        raise IndexUnavailableError(f"Cannot back up the index to {backup_path}: {error.strerror}.") from error
    log.info("Upgrading the index. Its backup is %s", backup_path)
