"""The checks of `albumd doctor`, and the index rebuild."""
