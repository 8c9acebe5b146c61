"""Definition of a launchd agent, which macOS starts at login."""

import plistlib
import shlex
from pathlib import Path

from albumd.daemon.service.definition import SIGNATURE, DaemonLaunchConfig, ServiceDefinition

LABEL = "local.albumd"
THROTTLE_INTERVAL_SECONDS = 60
# `bootout` returns immediately, and launchd allows the job 20 seconds to exit.
STOP_TIMEOUT_SECONDS = 30


def build_launch_agent(launch_config: DaemonLaunchConfig, log_path: Path, user_id: int) -> ServiceDefinition:
    """Build an agent for the GUI session of `user_id` that logs to `log_path`."""
    plist_path = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
    agent = {
        "Label": LABEL,
        "ServiceDescription": SIGNATURE,
        "ProgramArguments": launch_config.build_command("--log", str(log_path)),
        "EnvironmentVariables": launch_config.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": THROTTLE_INTERVAL_SECONDS,
    }
    return ServiceDefinition(
        plist_path,
        plistlib.dumps(agent, sort_keys=False).decode(),
        start_commands=(("launchctl", "bootstrap", f"gui/{user_id}", str(plist_path)),),
        stop_commands=(("launchctl", "bootout", f"gui/{user_id}/{LABEL}"),),
        next_steps={f"tail -f {shlex.quote(str(log_path))}": "follow its log"},
        stop_timeout_seconds=STOP_TIMEOUT_SECONDS,
    )
