"""The daemon (`albumd run`): scans, watches for changes, fixes on a schedule and serves the review page."""
