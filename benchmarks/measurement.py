"""Benchmark results, and CPU timing."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """Measured value with its target range."""

    name: str
    value: float
    unit: str = ""
    min_value: float = -math.inf
    max_value: float = math.inf

    @property
    def is_out_of_range(self) -> bool:
        """Whether `value` lies outside the target range."""
        return not self.min_value <= self.value <= self.max_value

    def __str__(self) -> str:
        bounds = [
            f"at {side} {bound:g}"
            for side, bound in (("least", self.min_value), ("most", self.max_value))
            if math.isfinite(bound)
        ]
        suffix = "  SHORT" if self.is_out_of_range else ""
        return f"{self.name:68}{self.value:9.2f} {self.unit:8} {', '.join(bounds)}{suffix}".rstrip()


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU time that this process spends calling `function`."""
    start = time.process_time()
    function()
    return time.process_time() - start


def get_child_cpu_seconds() -> float:
    """Return the total CPU time of the child processes that have exited."""
    times = os.times()
    return times.children_user + times.children_system
