"""The lifecycle of corrected copies. `transitions` selects each state change, and only `lifecycle` applies it."""
