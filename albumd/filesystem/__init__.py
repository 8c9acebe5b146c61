"""Paths, mounts, file fingerprints and I/O timeouts."""
