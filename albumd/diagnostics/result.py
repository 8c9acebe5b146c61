"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    """One line of the `albumd doctor` report, with its remediation steps."""

    severity: Literal["ok", "warning", "PROBLEM"]
    """With a warning albumd still works fully; with a problem some of its work is not done."""
    category: str
    message: str
    remediation_steps: tuple[str, ...] = ()
    """Instructions for the user, one per output line."""
