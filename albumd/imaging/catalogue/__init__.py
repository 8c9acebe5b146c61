"""The descriptive metadata that the catalogue stores, from embedded tags, sidecars and file names."""
