"""Evaluation of the sharpness scores."""
