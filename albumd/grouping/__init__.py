"""Grouping of pictures into shots and bursts, and ranking of the shots in a burst."""
