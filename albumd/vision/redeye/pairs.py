"""Geometric tests for duplicate pupils and for pupil pairs."""

import math
from typing import Protocol

# Limits for one person's two pupils: distance, ratio of the radii, and slope (45°).
PAIR_DISTANCE_RANGE_RADII, MAX_PAIR_SIZE_RATIO, MAX_PAIR_SLOPE = (8, 45), 1.4, 1.0


class Circle(Protocol):
    """An object with a centre (`x`, `y`) and a radius `r`, in pixels."""

    @property
    def x(self) -> float:
        """The x coordinate of the centre."""

    @property
    def y(self) -> float:
        """The y coordinate of the centre."""

    @property
    def r(self) -> float:
        """The radius."""


def has_overlap(circle: Circle, other: Circle) -> bool:
    """Return whether the two circles intersect."""
    return math.hypot(circle.x - other.x, circle.y - other.y) < circle.r + other.r


def is_pupil_pair(circle: Circle, other: Circle) -> bool:
    """Return whether the distance, radii and slope of two circles are plausible for one person's pupils."""
    min_radius, max_radius = sorted((circle.r, other.r))
    dx, dy = abs(circle.x - other.x), abs(circle.y - other.y)
    min_distance, max_distance = (radii * max_radius for radii in PAIR_DISTANCE_RANGE_RADII)
    is_in_range = min_distance <= math.hypot(dx, dy) <= max_distance
    return is_in_range and max_radius <= MAX_PAIR_SIZE_RATIO * min_radius and dy <= MAX_PAIR_SLOPE * dx
