"""Face detection and facial landmarks."""
