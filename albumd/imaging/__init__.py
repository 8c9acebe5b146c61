"""Image decoding, metadata handling and encoding of corrected copies."""
