"""Encoders for the file formats of copies."""
