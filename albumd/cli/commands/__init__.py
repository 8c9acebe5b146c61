"""One module per command. Each defers its library imports, so that `--help` and shell completion start quickly.

The docstring of each `run_command` is that command's `--help` text.
"""
