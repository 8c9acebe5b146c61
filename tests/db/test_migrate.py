import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from albumd.db import schema
from albumd.db.database import CorruptIndexError
from albumd.db.migrate import NewerIndexError, list_backups, migrate_database
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.resources import MIGRATIONS_DIRECTORY

PUBLIC_VIEW_COLUMNS = {
    "photos": "id path status error width height taken_at analysed_at face_count closed_count red_count quality"
    " burst_id fix_status fix_note fixed_path path_bytes",
    "faces": "id photo_id path x y w h eye_state reason closed_score left_closed_score right_closed_score red_score"
    " sharpness exposure yaw pitch quality",
    "red_eyes": "id photo_id face_id path x y r score source",
    "corrections": "photo_id path fixed_path kind method face_id donor_face_id",
    "photos_with_closed_eyes": "id path closed_count",
    "photos_with_red_eyes": "id path red_count",
}
RECREATE_TABLE_SOURCE = """
    with op.batch_alter_table("pictures", recreate="always") as table:
        table.add_column(sa.Column("rating", sa.Integer))
"""


def create_future_migrations(tmp_path, indexer_library, upgrade_source):
    directory = shutil.copytree(MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    (head,) = indexer_library.fetch_rows("SELECT version_num FROM alembic_version")
    (directory / "versions" / "9000_later.py").write_text(
        f"import sqlalchemy as sa\nfrom alembic import op\nrevision = '9000'\ndown_revision = '{head['version_num']}'\n"
        f"def upgrade():{upgrade_source}"
    )
    return directory


def test_migrated_schema_matches_table_definitions(indexer_library):
    with indexer_library.library.db.begin_read() as connection:
        # SQLAlchemy cannot define the FTS5 table and its shadow tables.
        options = {"include_name": lambda name, *_: not (name or "").startswith("search_index")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []


def test_public_columns_are_readable_with_plain_sqlite(indexer_library):
    for view, columns in PUBLIC_VIEW_COLUMNS.items():
        assert indexer_library.fetch_rows(f"SELECT {', '.join(columns.split())} FROM {view}") == []


def test_index_is_readable_only_by_owner(indexer_library):
    assert [
        stat.S_IMODE(path.stat().st_mode)
        for path in (indexer_library.home_directory, indexer_library.home_directory / "albumd.db")
    ] == [0o700, 0o600]


def test_upgrade_creates_backup_and_preserves_rows(indexer_library, tmp_path):
    indexer_library.add_photo("a.jpg")
    indexer_library.scan_photos()
    expected_faces = indexer_library.fetch_rows("SELECT * FROM faces")
    assert list_backups(indexer_library.library.app_paths.database_path) == []

    migrate_database(
        indexer_library.library.db, create_future_migrations(tmp_path, indexer_library, RECREATE_TABLE_SOURCE)
    )

    assert indexer_library.fetch_rows("SELECT rating FROM pictures") == [{"rating": None}]
    assert indexer_library.fetch_rows("SELECT * FROM faces") == expected_faces != []
    with closing(sqlite3.connect(list_backups(indexer_library.library.app_paths.database_path)[0])) as backup:
        assert backup.execute("SELECT count(*) FROM faces").fetchone() == (1,)


def test_failed_upgrade_is_rolled_back(indexer_library, tmp_path):
    expected_schema = indexer_library.fetch_rows("SELECT * FROM sqlite_master")
    with pytest.raises(ZeroDivisionError):
        migrate_database(
            indexer_library.library.db,
            create_future_migrations(tmp_path, indexer_library, RECREATE_TABLE_SOURCE + "    1 / 0"),
        )
    assert indexer_library.fetch_rows("SELECT * FROM sqlite_master") == expected_schema


def test_newer_index_raises_and_is_unmodified(indexer_library, tmp_path):
    migrate_database(indexer_library.library.db, create_future_migrations(tmp_path, indexer_library, " pass"))
    indexer_library.library.close()
    expected_bytes = indexer_library.library.app_paths.database_path.read_bytes()
    with pytest.raises(NewerIndexError):
        indexer_library.open_library()
    assert (
        "newer albumd"
        in indexer_library.run_command("run", indexer_library.photo_directory, expected_exit_code=1).stderr
    )
    assert indexer_library.library.app_paths.database_path.read_bytes() == expected_bytes


def test_corrupt_index_raises_and_is_unmodified(indexer_library):
    indexer_library.library.close()
    indexer_library.library.app_paths.database_path.write_bytes(b"not a database" * 100)
    with pytest.raises(CorruptIndexError):
        indexer_library.open_library()
    assert (
        "albumd doctor"
        in indexer_library.run_command("run", indexer_library.photo_directory, expected_exit_code=1).stderr
    )
    assert indexer_library.library.app_paths.database_path.read_bytes() == b"not a database" * 100


def test_concurrent_writers_are_serialised(indexer_library):
    def increment_counter(db):
        for _ in range(25):
            with db.begin_write() as connection:
                set_app_state(connection, "count", str(int(get_app_state(connection, "count") or 0) + 1))

    with indexer_library.open_library() as other_library, ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, [indexer_library.library.db, other_library.db] * 2))
    assert indexer_library.fetch_rows("SELECT value FROM app_state WHERE name = 'count'") == [{"value": "100"}]
