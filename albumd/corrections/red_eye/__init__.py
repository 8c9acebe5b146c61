"""Darkening of detected or clicked red pupils."""
