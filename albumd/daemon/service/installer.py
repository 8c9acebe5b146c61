"""Selection of the platform's service manager, and installation and removal of the service."""

import os
import shutil
import subprocess
import sys
import time

import psutil

from albumd.config import AppPaths
from albumd.daemon.service import launchd, systemd, windows
from albumd.daemon.service.definition import SIGNATURE, Command, DaemonLaunchConfig, ServiceDefinition
from albumd.errors import AlbumdError

# A service does not inherit the shell's environment, and these variables locate the settings and the index.
XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
RETRY_INTERVAL_SECONDS = 0.25


def build_platform_service(app_paths: AppPaths) -> ServiceDefinition:
    """Build the service definition for this platform and user."""
    environment = {name: os.environ[name] for name in XDG_VARIABLES if os.environ.get(name)}
    if os.environ.get("ALBUMD_HOME"):
        environment = {"ALBUMD_HOME": str(app_paths.data_directory)}
    for path in (sys.executable, *environment.values()):
        if not path.isprintable():
            raise AlbumdError(f"A service definition cannot hold the unprintable characters in {path}.")
    launch_config, log_path = DaemonLaunchConfig(sys.executable, environment), app_paths.data_directory / "albumd.log"
    if sys.platform == "win32":
        return windows.build_logon_task(launch_config, log_path, psutil.Process().username())
    elif sys.platform == "darwin":  # noqa: RET505 (mypy skips another platform's branch only within if and else)
        return launchd.build_launch_agent(launch_config, log_path, os.getuid())
    elif os.geteuid() == 0:
        # Under sudo, run as the invoking user, who owns the photos and the index and should own the copies.
        return systemd.build_system_service(launch_config, os.environ.get("SUDO_USER") or psutil.Process().username())
    else:
        return systemd.build_user_service(launch_config)


def install_service(service: ServiceDefinition) -> None:
    """Write and start `service`, replacing a previous albumd definition. Restore that definition on failure."""
    manager = service.start_commands[0][0]
    if not shutil.which(manager):
        raise AlbumdError(f"This machine has no {manager}. Have its own start-up scripts run `albumd run`.")
    previous_definition = service.path.read_bytes() if _stop_service(service) else None
    service.path.parent.mkdir(parents=True, exist_ok=True)
    service.path.write_text(service.text, service.encoding)
    if not (error_message := _start_service(service, service.stop_timeout_seconds)):
        return
    if previous_definition is None:
        uninstall_service(service)
        raise AlbumdError(f"No service was installed, because {error_message}")
    service.path.write_bytes(previous_definition)
    state = "is not running" if _start_service(service, 0) else "is running again"
    raise AlbumdError(f"The service stays installed as it was, and {state}, because {error_message}")


def uninstall_service(service: ServiceDefinition) -> bool:
    """Stop `service` and delete its definition. Return whether it was installed."""
    if is_installed := _stop_service(service):
        service.path.unlink()
    return is_installed


def _stop_service(service: ServiceDefinition) -> bool:
    """Stop `service` if its definition file exists, and return whether it does."""
    if not service.path.exists():
        return False
    if SIGNATURE not in service.path.read_text(service.encoding, "replace"):
        raise AlbumdError(f"albumd did not write {service.path}, so it will not modify it. Move the file first.")
    for command in service.stop_commands:
        _run_command(command)
    return True


def _start_service(service: ServiceDefinition, timeout_seconds: float) -> str | None:
    """Run the start commands, retrying for `timeout_seconds`. Return an error message, or None on success."""
    deadline = time.monotonic() + timeout_seconds
    for command in service.start_commands:
        while error_message := _run_command(command):
            if time.monotonic() >= deadline:
                return f"`{' '.join(command)}` failed: {error_message}"
            time.sleep(RETRY_INTERVAL_SECONDS)
    return None


def _run_command(command: Command) -> str | None:
    """Run `command`. Return an error message, or None on success."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return (" ".join(result.stderr.split()) or f"exit status {result.returncode}") if result.returncode else None
