"""Synchronisation with Immich: stacks, favourites and albums are sent, and face names are received."""
