"""Training and evaluation of the open-eye Haar cascades."""
