"""Training of the smile and gaze models."""
