"""Colour space conversion based on ICC profiles and CICP codes."""
