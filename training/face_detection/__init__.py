"""Training of the face proposal networks, and conversion of the animal classifier."""
