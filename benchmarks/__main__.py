"""Run all benchmarks, or the named topics. Exits with 1 if a measurement misses its target."""

import argparse
import importlib
import sys
from pathlib import Path

TOPICS = [
    "analysis",
    "red_eye",
    "formats",
    "indexing",
    "queries",
    "commands",
    "page",
    "fixing",
    "best_take",
    "bursts",
    "motion",
    "album",
    "soak",
]


def main() -> int:
    """Run the topics in `sys.argv`, and return the exit code."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--data", type=Path, help="the directory of labelled photos and camera files")
    arguments = parser.parse_args()
    if unknown_topics := set(arguments.topics) - set(TOPICS):
        parser.error(f"unknown topic: {', '.join(sorted(unknown_topics))}")

    has_missed_target = False
    for topic in arguments.topics or TOPICS:
        print(f"== {topic}", flush=True)
        for measurement in importlib.import_module(f"benchmarks.{topic}").run_benchmark(arguments.data):
            print(measurement, flush=True)
            has_missed_target |= measurement.is_out_of_range
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main())
