"""Training and evaluation of the red-eye network and cascade."""
