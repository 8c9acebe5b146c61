"""Content matches for a query, and their merging with the full-text matches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from albumd.config import AppPaths
from albumd.db.database import Database
from albumd.db.queries.embedding_search import FileFilter
from albumd.db.queries.embeddings import count_queued_pictures, get_embedding_version
from albumd.db.queries.photo_list import MATCH_ALL, PhotoCondition
from albumd.errors import AlbumdError, ModelError
from albumd.search.content_model import read_content_model
from albumd.search.text import MAX_QUERY_LENGTH, TextMatches
from albumd.workers.pool import WorkerPool

# The model's log-odds that a text is a photo's caption. A short query scores far below zero even if it is true. On
# family photos, clear subjects scored above this value, and absent subjects and random letters below it.
MIN_STRONG_LOGIT = -7.5
# A weak match is listed only if its logit is within this distance of the best one.
MAX_LOGIT_GAP = 3.0
# The constant of reciprocal rank fusion (Cormack et al., 2009).
FUSION_RANK_OFFSET = 60


class ContentMatches(NamedTuple):
    """The files whose content resembles a text, best first, with one file per shot."""

    strong_ids: Sequence[int] = ()
    weak_ids: Sequence[int] = ()
    notes: Sequence[str] = ()
    """Sentences for the user about photos that were not searched."""


def find_content_matches(
    app_paths: AppPaths, db: Database, worker: WorkerPool, text: str, condition: PhotoCondition, limit: int
) -> ContentMatches:
    """Return up to `limit` content matches. A failure becomes a note, so that full-text search keeps working."""
    try:
        if not text.strip() or not (model := read_content_model(app_paths)):
            return ContentMatches()
        with db.begin_read() as connection:
            stored_version, queued_count = get_embedding_version(connection), count_queued_pictures(connection)
        if stored_version != model.version:
            return ContentMatches(notes=["No photo is searchable by content yet. Run the daemon or `albumd scan`."])
        file_filter = None if condition == MATCH_ALL else FileFilter(condition.sql, condition.parameters)
        arguments = model.get_directory(app_paths), db.path, text[:MAX_QUERY_LENGTH], file_filter, limit
        matches = worker.submit("albumd.search.content_jobs:rank_files", *arguments).result()
    except ModelError as error:
        return ContentMatches(notes=[f"Content was not searched. {error}"])
    except (AlbumdError, RuntimeError, ValueError) as error:
        return ContentMatches(notes=[f"Content was not searched: {str(error).rstrip('.')}."])
    logits = {file_id: cosine * model.logit_scale + model.logit_bias for file_id, cosine in matches}
    min_weak_logit = max(logits.values(), default=0) - MAX_LOGIT_GAP
    queue_note = f"Photos not yet searchable by content: {queued_count:,}. The daemon or `albumd scan` adds them."
    return ContentMatches(
        strong_ids=[file_id for file_id, logit in logits.items() if logit >= MIN_STRONG_LOGIT],
        weak_ids=[file_id for file_id, logit in logits.items() if min_weak_logit <= logit < MIN_STRONG_LOGIT],
        notes=[queue_note] if queued_count else [],
    )


def merge_matches(
    text_matches: TextMatches, content_matches: ContentMatches, limit: int
) -> tuple[list[int], list[str]]:
    """Return one ranking, and notes on the quality of its first `limit` files.

    Files with every word come first, because the user wrote those words, and their content orders them too. Strong
    content matches follow. Partial text matches and weak content matches are listed only if no file has every word.
    """
    text_ids, (strong_ids, weak_ids, content_notes) = text_matches.file_ids, content_matches
    notes = []
    if text_matches.is_exact:
        exact_ids = set(text_ids)
        confirmed_ids = [file_id for file_id in strong_ids if file_id in exact_ids]
        file_ids = [*_fuse_rankings(text_ids, confirmed_ids), *strong_ids]
        if len(text_ids) < limit and len(confirmed_ids) < len(strong_ids):
            notes.append(f"Photos with every word: {len(text_ids):,}. Those after them match only by content.")
    else:
        file_ids = [*strong_ids, *_fuse_rankings(text_ids, weak_ids)]
        if not file_ids:
            notes.append("No photo matches.")
        elif not strong_ids:
            notes.append(f"No photo matches {'well' if weak_ids else 'every word'}, so these are the closest.")
    return list(dict.fromkeys(file_ids)), [*notes, *content_notes]


def _fuse_rankings(*rankings: Sequence[int]) -> list[int]:
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, file_id in enumerate(ranking):
            scores[file_id] += 1 / (FUSION_RANK_OFFSET + rank)
    return sorted(scores, key=lambda file_id: -scores[file_id])
