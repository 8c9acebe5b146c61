"""Exports of the library: albums, XMP sidecars and annotated images."""
