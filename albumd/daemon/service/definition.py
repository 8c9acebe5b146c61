"""Service description shared by all service managers."""

from dataclasses import dataclass
from pathlib import Path

Command = tuple[str, ...]

# Every generated definition contains this text. A file without it is never modified or removed.
SIGNATURE = "Written by albumd service install"


@dataclass(frozen=True)
class DaemonLaunchConfig:
    """Interpreter and environment that start the daemon on the same index as the user's commands."""

    python_path: str
    environment: dict[str, str]

    def build_command(self, *options: str) -> Command:
        """Return the command line of `albumd run` with `options`."""
        # -P keeps the working directory off sys.path.
        return (self.python_path, "-P", "-m", "albumd", "run", *options)


@dataclass(frozen=True)
class ServiceDefinition:
    """A service manager's definition file, and the commands that start and stop the service."""

    path: Path
    text: str
    start_commands: tuple[Command, ...]
    stop_commands: tuple[Command, ...]
    """Also run before a restart. Failures are ignored, because the service may not be running."""
    next_steps: dict[str, str]
    """Commands to suggest after installation, mapped to their descriptions."""
    encoding: str = "utf-8"
    stop_timeout_seconds: float = 0
    """How long `start_commands` may fail after `stop_commands` return, while the old daemon exits."""
