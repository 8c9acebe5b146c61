"""File indexing: directory listing, change detection, queueing and analysis in worker processes."""
