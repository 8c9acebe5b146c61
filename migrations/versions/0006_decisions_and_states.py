"""One table for every kind of decision, the states of a copy, and a stored fix status."""

from typing import Any
from urllib.parse import quote_from_bytes

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

OVERLAP = "max(abs(clicks.x - pupil.x), abs(clicks.y - pupil.y)) <= clicks.r + pupil.r"
CARRY_OVER = (
    # First, since a click's id is shown as its red eye's.
    "INSERT INTO decisions SELECT id, picture_id, 'click', x, y, r, score FROM clicks",
    "INSERT INTO decisions SELECT NULL, picture_id, 'mark', x, y, NULL, state FROM marks ORDER BY id",
    # A click used to outrank a rejection, and now takes its place.
    f"""INSERT INTO decisions SELECT NULL, picture_id, 'not_red', x, y, r, NULL FROM rejected_pupils AS pupil
        WHERE NOT EXISTS (SELECT 1 FROM clicks WHERE picture_id = pupil.picture_id AND {OVERLAP})""",
    "INSERT INTO decisions (picture_id, kind, value) SELECT picture_id, 'reviewed', reviewed_at FROM reviewed",
    "INSERT INTO decisions (picture_id, kind, value) SELECT picture_id, 'no_copy', 'undone' FROM dismissals",
    """INSERT INTO decisions (picture_id, kind, value)
        SELECT DISTINCT pictures.id, 'no_copy', 'deleted' FROM copies JOIN pictures ON pictures.hash = picture_hash
        WHERE state = 'deleted' AND pictures.id NOT IN (SELECT picture_id FROM dismissals)""",
    """INSERT INTO decisions (kind, value)
        SELECT DISTINCT 'put_aside', printf('%d %d %d', size, mtime_ns, inode) FROM files WHERE failure_seen""",
    """INSERT INTO decisions (kind, value)
        SELECT DISTINCT 'kept', hash FROM copies WHERE original_path IS NULL AND state != 'deleted'""",
    "UPDATE copies SET state = 'kept' WHERE original_path IS NULL AND state != 'deleted'",
    """UPDATE copies SET last_content_hash = original_hash, (last_inode, last_mtime_ns, last_ctime_ns) = (
        SELECT inode, mtime_ns, ctime_ns FROM files WHERE path_bytes = original_path
    )""",
    "UPDATE copies SET on_trial = original_hash IS NULL",
    """UPDATE copy_corrections SET donor_name = (
        SELECT CAST(substr(path, length(rtrim(path, replace(replace(path, '/', ''), '\\', ''))) + 1) AS BLOB)
        FROM files JOIN pictures ON pictures.id = picture_id WHERE hash = donor_picture_hash
    )""",
    # A copy that had yet to follow a decision is made again in full.
    """UPDATE copy_corrections SET overruled = 1 WHERE copy_id IN (SELECT id FROM copies WHERE outdated) AND EXISTS (
        SELECT 1 FROM decisions JOIN pictures ON pictures.id = picture_id JOIN copies ON picture_hash = pictures.hash
        WHERE copies.id = copy_id AND (decisions.kind = 'not_red' OR decisions.kind = 'mark' AND value != 'closed')
            AND decisions.x - copy_corrections.x BETWEEN 0 AND w AND decisions.y - copy_corrections.y BETWEEN 0 AND h
    )""",
    """INSERT INTO fix_tries SELECT DISTINCT picture_id, '{}' FROM files WHERE picture_id IS NOT NULL AND (
        id IN (SELECT file_id FROM fix_attempts WHERE outcome != 'failed' AND blocked_by IS NULL)
        OR path_bytes IN (SELECT original_path FROM copies WHERE awaits_request OR outdated)
    )""",
    """INSERT INTO fix_failures SELECT file_id, note, blocked_by FROM fix_attempts
        WHERE outcome = 'failed' OR blocked_by IS NOT NULL""",
    "UPDATE files SET last_picture_id = picture_id, needs_sync = 0",
    # HEIC has a new decoder, so until such a file has been read again, its pixels cannot tell it after a retag.
    """INSERT OR IGNORE INTO picture_keys
        SELECT printf('%s %d %d %s', path, width, height, contents.taken_at), pictures.id
        FROM files JOIN pictures ON pictures.id = files.picture_id JOIN contents ON contents.id = content_id
        WHERE path LIKE '%.hei_' OR path LIKE '%.hif'""",
)
OLD_TABLES = (
    "marks",
    "clicks",
    "rejected_pupils",
    "dismissals",
    "reviewed",
    "fix_attempts",
    "copy_duplicates",
    "lookalikes",
)


def _picture(**options: Any) -> sa.Column[int]:
    return sa.Column("picture_id", sa.Integer(), sa.ForeignKey("pictures.id", ondelete="CASCADE"), **options)


def _file() -> sa.Column[int]:
    owner = sa.ForeignKey("files.id", ondelete="CASCADE", onupdate="CASCADE")
    return sa.Column("file_id", sa.Integer(), owner, primary_key=True)


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), nullable=False)


def upgrade() -> None:
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), primary_key=True),
        _picture(index=True),
        _text("kind"),
        *(sa.Column(name, sa.Float()) for name in ("x", "y", "r")),
        sa.Column("value", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_decisions_kind", "decisions", ["kind", "picture_id", "value"])
    key = sa.Column("key", sa.Text(), primary_key=True)
    op.create_table("picture_keys", key, _picture(nullable=False, index=True), sqlite_with_rowid=False)
    op.create_table("fix_tries", _picture(primary_key=True), _text("refusals"))
    op.create_table("fix_failures", _file(), _text("note"), sa.Column("blocked_by", sa.LargeBinary()))
    op.create_table(
        "fix_states",
        _file(),
        sa.Column("fix_status", sa.Text(), nullable=False, index=True),
        *(sa.Column(name, sa.Text()) for name in ("fix_note", "fixed_path")),
        sa.Column("due", sa.Integer()),
    )
    op.create_table("stale_states", *(sa.Column(name, sa.Integer()) for name in ("file_id", "picture_id", "near_id")))
    op.create_table(
        "snapshots",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("made_at", sa.Float(), nullable=False),
        _text("copies"),
        _text("before"),
        sa.Column("after", sa.Text()),
    )
    columns: list[tuple[str, sa.Column[Any]]] = [
        ("files", sa.Column("needs_sync", sa.Boolean(), nullable=False, server_default=sa.true())),
        ("files", sa.Column("last_picture_id", sa.Integer())),
        ("copies", sa.Column("changed_at", sa.Float())),
        *(("copies", sa.Column(f"last_{name}_hash", sa.Text())) for name in ("picture", "content")),
        *(("copies", sa.Column(f"last_{name}", sa.Integer())) for name in ("inode", "mtime_ns", "ctime_ns")),
        ("copies", sa.Column("on_trial", sa.Boolean(), nullable=False, server_default=sa.false())),
        ("copy_corrections", sa.Column("donor_name", sa.LargeBinary())),
        ("copy_corrections", sa.Column("overruled", sa.Boolean(), nullable=False, server_default=sa.false())),
    ]
    for table, column in columns:
        op.add_column(table, column)

    connection = op.get_bind()
    for statement in CARRY_OVER:
        connection.exec_driver_sql(statement)
    for folder in connection.exec_driver_sql("SELECT path_bytes FROM folders WHERE remembered").scalars().all():
        query = "INSERT INTO decisions (kind, value) VALUES ('folder', ?)"
        connection.exec_driver_sql(query, (quote_from_bytes(folder),))

    for table in OLD_TABLES:
        op.drop_table(table)
    op.execute("ALTER TABLE files DROP COLUMN failure_seen")
    for name in ("orphaned_at", "note", "awaits_request", "outdated"):
        op.execute(f"ALTER TABLE copies DROP COLUMN {name}")
    op.add_column("copies", sa.Column("orphaned_at", sa.Float()))
    op.execute("UPDATE copies SET orphaned_at = 0 WHERE original_path IS NULL")
    for name in ("hash", "picture_hash", "last_picture_hash"):
        op.create_index(f"ix_copies_{name}", "copies", [name])
    op.create_index("ix_files_needs_sync", "files", ["id"], sqlite_where=sa.text("needs_sync = 1"))
    op.create_index("ix_files_jpeg_twin", "files", ["jpeg_twin"], sqlite_where=sa.text("jpeg_twin IS NOT NULL"))
