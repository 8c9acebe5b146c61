"""Opening of closed eyes with eyes from a video or a donor photo, or else with invented eyes."""
