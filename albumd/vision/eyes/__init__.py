"""Eye state classification: open, closed or unknown."""
