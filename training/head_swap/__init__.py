"""Generation of the documentation image for head swaps."""
