"""Queue the files that version 0.2.0 may have misread. Their results remain until they are replaced."""

from alembic import op

revision = "0018"
down_revision = "0017"

# AVIF crops, Sony's range flag, and HEIF files whose primary item is a thumbnail.
_PICTURES_WITH_WRONG_PIXELS = """SELECT pictures.id FROM files
    JOIN contents ON contents.id = content_id JOIN pictures ON pictures.id = files.picture_id
    WHERE path LIKE '%.avif' OR path LIKE '%.hif'
    OR ((path LIKE '%.heic' OR path LIKE '%.heif') AND (camera LIKE 'sony%' OR max(width, height) <= 512))"""
# The dates of CRW and MRW files, and Huawei's Motion Photos.
_CONTENTS_WITH_MISSING_TAGS = """SELECT content_id FROM files JOIN contents ON contents.id = content_id
    WHERE path LIKE '%.crw' OR path LIKE '%.mrw' OR camera LIKE 'huawei%' OR camera LIKE 'honor%'"""


def upgrade() -> None:
    op.execute(f"UPDATE pictures SET analysis_version = '' WHERE id IN ({_PICTURES_WITH_WRONG_PIXELS})")
    # The tag queue rereads the embedded tags of a content that has no orientation.
    op.execute(f"UPDATE contents SET orientation = NULL WHERE id IN ({_CONTENTS_WITH_MISSING_TAGS})")
    op.execute(
        "UPDATE files SET tag_request_count = coalesce(tag_request_count, 0)"
        f" WHERE content_id IN ({_CONTENTS_WITH_MISSING_TAGS})"
    )
    # The next scan then retries failed files, and matches Takeout JSON files again.
    op.execute("DELETE FROM app_state WHERE name = 'tried_with'")
    op.execute("UPDATE directories SET companions_digest = '' WHERE companions_digest IS NOT NULL")
