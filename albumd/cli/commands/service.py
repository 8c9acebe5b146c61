"""The `service` command."""

from typing import Annotated, Literal

import typer

from albumd.cli.arguments import make_positional_argument
from albumd.cli.terminal import print_next_steps, print_stderr, print_stdout

EXAMPLES = """
albumd service install --print   # see what would be installed
albumd service install           # start now, and at each login
albumd service uninstall         # stop; your index and copies stay
"""


def run_command(
    action: Annotated[Literal["install", "uninstall"], make_positional_argument("install|uninstall")],
    is_print_only: Annotated[
        bool, typer.Option("--print", description="Show the definition and change nothing.")
    ] = False,
) -> None:
    """Start the daemon at login or boot.

    Linux gets a systemd user unit, or a system one as root; macOS a launchd agent; Windows a logon task.
    """
    from albumd.config import AppPaths, load_settings
    from albumd.daemon.service.installer import build_platform_service, install_service, uninstall_service

    app_paths = AppPaths.from_environment()
    service = build_platform_service(app_paths)
    if is_print_only:
        print(service.text, end="")
        print_stderr(f"Nothing was changed. The path of this definition is {service.path}")
    elif action == "install":
        # Validate the settings now, because a service that exits on an invalid one would go unnoticed.
        load_settings(app_paths)
        install_service(service)
        print_stdout(f"Installed {service.path} and started albumd.")
        print_next_steps({"albumd status": "see what it is doing", **service.next_steps})
    elif uninstall_service(service):
        print_stdout(f"Stopped albumd and removed {service.path}. Your index and copies are kept.")
    else:
        print_stdout(f"No service is installed at {service.path}.")
