"""Training and evaluation of the person and scene similarity model."""
