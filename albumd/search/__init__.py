"""Photo search: matching of a query against the indexed text and content."""

DEFAULT_LIMIT = 100
