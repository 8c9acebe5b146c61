"""Definition of a Task Scheduler task, which Windows starts at logon without a window."""

import re
import subprocess
from pathlib import Path, PureWindowsPath
from xml.sax.saxutils import escape

from albumd.daemon.service.definition import SIGNATURE, DaemonLaunchConfig, ServiceDefinition
from albumd.errors import AlbumdError

TASK_NAME = "albumd"
# Task Scheduler expands %NAME% and $(NAME) in a task's command, and has no escape for either.
PLACEHOLDER_PATTERN = re.compile(r"%[^%\\]+%|\$\(\w+\)")

# The settings override the defaults, which stop a task after three days or on battery power.
TASK_TEMPLATE = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>{signature}</Description>
  </RegistrationInfo>
  <Triggers>
    <LogonTrigger>
      <UserId>{user}</UserId>
    </LogonTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure>
      <Interval>PT1M</Interval>
      <Count>3</Count>
    </RestartOnFailure>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{program}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


def build_logon_task(launch_config: DaemonLaunchConfig, log_path: Path, user_name: str) -> ServiceDefinition:
    """Build a task that starts when `user_name` logs on, and logs to `log_path`."""
    # A task cannot set environment variables, so ALBUMD_HOME is passed as --home.
    home_option = (
        ("--home", launch_config.environment["ALBUMD_HOME"]) if "ALBUMD_HOME" in launch_config.environment else ()
    )
    python_path, *arguments = launch_config.build_command("--log", str(log_path), *home_option)
    for argument in (python_path, *arguments):
        if match := PLACEHOLDER_PATTERN.search(argument):
            raise AlbumdError(
                f"Task Scheduler would read the {match[0]} in {argument} as a variable. Use another folder."
            )
    text = TASK_TEMPLATE.format(
        signature=SIGNATURE,
        user=escape(user_name),
        program=escape(f'"{PureWindowsPath(python_path).with_name("pythonw.exe")}"'),
        arguments=escape(subprocess.list2cmdline(arguments)),
    )
    xml_path = log_path.with_name("logon-task.xml")
    return ServiceDefinition(
        xml_path,
        text,
        start_commands=(
            ("schtasks", "/Create", "/TN", TASK_NAME, "/XML", str(xml_path), "/F"),
            ("schtasks", "/Run", "/TN", TASK_NAME),
        ),
        stop_commands=(("schtasks", "/End", "/TN", TASK_NAME), ("schtasks", "/Delete", "/TN", TASK_NAME, "/F")),
        next_steps={f'notepad "{log_path}"': "read its log"},
        encoding="utf-16",
    )
