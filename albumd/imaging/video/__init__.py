"""Detection, pairing and decoding of Live Photo and Motion Photo videos."""
