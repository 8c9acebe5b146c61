"""Worker processes, which do all pixel processing so that a crash affects only one photo."""
