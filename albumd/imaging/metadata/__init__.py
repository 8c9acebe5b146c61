"""Metadata containers: JPEG segments, PNG chunks, TIFF IFDs, EXIF and XMP."""
