"""Start-up code shared by the training commands."""

import argparse
import logging
from pathlib import Path

import cv2


def parse_directories(description: str | None, **help_by_name: str) -> list[Path]:
    """Configure logging, limit OpenCV to one thread for reproducibility, and return the named positional arguments."""
    parser = argparse.ArgumentParser(description=description)
    for name, help_text in help_by_name.items():
        parser.add_argument(name, type=Path, help=help_text)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    cv2.setNumThreads(1)
    return list(vars(parser.parse_args()).values())


def initialise_command(description: str | None) -> Path:
    """Call `parse_directories` for a command whose only argument is DATA, and return that."""
    return parse_directories(description, data="the directory of labelled photos")[0]
