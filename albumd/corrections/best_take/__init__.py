"""Replacement of a whole face with the same person's face from another frame of the burst."""
