"""Definitions of systemd user and system units."""

from pathlib import Path

import platformdirs

from albumd.daemon.service.definition import SIGNATURE, Command, DaemonLaunchConfig, ServiceDefinition
from albumd.errors import UsageError

UNIT_NAME = "albumd.service"
# systemd rejects an executable path with a quote or a backslash, and does not unescape a dollar sign in it.
UNSAFE_EXECUTABLE_CHARACTERS = frozenset("\"'\\$")


def build_user_service(launch_config: DaemonLaunchConfig) -> ServiceDefinition:
    """Build a unit for the current user's service manager."""
    return _build_definition(
        platformdirs.user_config_path() / "systemd" / "user" / UNIT_NAME,
        _render_unit(launch_config, unit_lines=[], service_lines=[], target="default.target"),
        ("systemctl", "--user"),
        {
            "journalctl --user -u albumd -f": "follow its log",
            "loginctl enable-linger": "keep it running while you are logged out",
        },
    )


def build_system_service(launch_config: DaemonLaunchConfig, user_name: str) -> ServiceDefinition:
    """Build a system unit that runs as `user_name`, after network file systems are mounted."""
    text = _render_unit(
        launch_config,
        unit_lines=["After=network-online.target remote-fs.target", "Wants=network-online.target"],
        service_lines=[f"User={user_name.replace('%', '%%')}"],
        target="multi-user.target",
    )
    next_steps = {"journalctl -u albumd -f": "follow its log"}
    return _build_definition(Path("/etc/systemd/system") / UNIT_NAME, text, ("systemctl",), next_steps)


def _build_definition(unit_path: Path, text: str, systemctl: Command, next_steps: dict[str, str]) -> ServiceDefinition:
    start_commands = ((*systemctl, "daemon-reload"), (*systemctl, "enable", "--now", UNIT_NAME))
    return ServiceDefinition(
        unit_path, text, start_commands, ((*systemctl, "disable", "--now", UNIT_NAME),), next_steps
    )


def _render_unit(
    launch_config: DaemonLaunchConfig, *, unit_lines: list[str], service_lines: list[str], target: str
) -> str:
    command = launch_config.build_command()
    if UNSAFE_EXECUTABLE_CHARACTERS & set(launch_config.python_path):
        command = ("/bin/sh", "-c", 'exec "$0" "$@"', *command)
    lines = [
        f"# {SIGNATURE}",
        "[Unit]",
        "Description=albumd: finds blinks and red eyes in photos",
        *unit_lines,
        "",
        "[Service]",
        *service_lines,
        *(f"Environment={_quote_argument(f'{name}={value}')}" for name, value in launch_config.environment.items()),
        "ExecStart=" + " ".join(_quote_argument(argument).replace("$", "$$") for argument in command),
        "SyslogIdentifier=albumd",
        "Restart=on-failure",
        "RestartSec=30",
        "# A wrong setting stays wrong until someone fixes it.",
        f"RestartPreventExitStatus={UsageError.exit_code}",
        "# The daemon stops its own workers, and outlives one that runs out of memory.",
        "KillMode=mixed",
        "OOMPolicy=continue",
        "NoNewPrivileges=yes",
        "",
        "[Install]",
        f"WantedBy={target}",
    ]
    return "\n".join(lines) + "\n"


def _quote_argument(argument: str) -> str:
    """Quote `argument` as in "Quoting" in systemd.syntax(7) and "Specifiers" in systemd.unit(5)."""
    return '"' + argument.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
