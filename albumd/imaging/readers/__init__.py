"""Readers for each family of file formats, selected by `factory.open_reader`."""
