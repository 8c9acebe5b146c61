"""Full-text search. A user's text is reduced to tokens, so it is never interpreted as FTS5 syntax."""

import re
from itertools import pairwise
from typing import NamedTuple

from albumd.db.database import Connection
from albumd.db.queries.photo_list import PhotoCondition
from albumd.db.queries.search import match_expression
from albumd.search.terms import split_tokens

# These bound the time of a query.
MAX_PHRASE_COUNT, MAX_QUERY_LENGTH, MIN_PREFIX_LENGTH = 24, 500, 3
STOP_WORDS = frozenset({
    "a", "an", "and", "are", "at", "by", "for", "from", "in", "is", "it", "my", "of", "on", "one", "or", "our", "photo",
    "photos", "picture", "pictures", "that", "the", "to", "with",
})  # fmt: skip
# Word separators, and the English possessive.
_SEPARATOR_PATTERN = re.compile(r"[\s,;]+|['’]s\b", re.IGNORECASE)


class TextMatches(NamedTuple):
    """The files that match a text, best first."""

    file_ids: list[int]
    is_exact: bool
    """True if each file has every word. False if words matched only as prefixes, or only some of them matched."""


def find_text_matches(connection: Connection, text: str, condition: PhotoCondition, limit: int) -> TextMatches:
    """Return up to `limit` files that satisfy `condition` and have all words of `text`, or else the closest ones."""
    if not (phrases := _split_phrases(text)):
        return TextMatches([], is_exact=False)
    terms = [f'"{phrase}"' for phrase in phrases]
    prefix_terms = [f'"{phrase}"' + "*" * (len(phrase) >= MIN_PREFIX_LENGTH) for phrase in phrases]
    # Token pairs find the words within a Chinese or Japanese sentence.
    pair_terms = [f'"{first} {second}"' for phrase in phrases for first, second in pairwise(phrase.split())]
    partial_terms = list(dict.fromkeys(terms + pair_terms))[:MAX_PHRASE_COUNT]
    expressions = dict.fromkeys([" AND ".join(terms), " AND ".join(prefix_terms), " OR ".join(partial_terms)])
    for index, expression in enumerate(expressions):
        if file_ids := match_expression(connection, expression, condition, limit):
            return TextMatches(file_ids, is_exact=index == 0)
    return TextMatches([], is_exact=False)


def _split_phrases(text: str) -> list[str]:
    """Return the tokens of each distinct word in `text`. Stop words are omitted, unless there are no others."""
    words = _SEPARATOR_PATTERN.split(text[:MAX_QUERY_LENGTH])
    phrases = list(dict.fromkeys(filter(None, (" ".join(split_tokens(word)) for word in words))))
    return ([phrase for phrase in phrases if phrase not in STOP_WORDS] or phrases)[:MAX_PHRASE_COUNT]
