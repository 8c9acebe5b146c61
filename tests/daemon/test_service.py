"""Service definitions and installation. HOME is temporary, and `systemctl` and `launchctl` are stub scripts."""

import os
import plistlib
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from albumd.config import AppPaths
from albumd.daemon.service import launchd, systemd, windows
from albumd.daemon.service.definition import DaemonLaunchConfig
from albumd.daemon.service.installer import build_platform_service, install_service, uninstall_service
from albumd.errors import AlbumdError

SPECIAL_NAMES = ["plain", "two words", "100%h", "ann's", 'a "b"', "$HOME", "back\\slash", "fötos; x"]


@pytest.fixture(autouse=True)
def temporary_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "ALBUMD_HOME", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def read_systemctl_calls(tmp_path, monkeypatch):
    script = tmp_path / "bin" / "systemctl"
    script.parent.mkdir()
    script.write_text('#!/bin/sh\necho "$@" >> "$HOME/calls"\necho "$FAULT" >&2\ntest -z "$FAULT"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent))
    return lambda: (tmp_path / "calls").read_text().splitlines()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("name", SPECIAL_NAMES)
@pytest.mark.parametrize("scope", ["user", "system"])
def test_unit_with_special_characters_passes_systemd_verify(tmp_path, scope, name):
    python_path = tmp_path / name / "python"
    python_path.parent.mkdir()
    python_path.symlink_to(sys.executable)
    launch_config = DaemonLaunchConfig(str(python_path), {"ALBUMD_HOME": str(tmp_path / name)})
    service = (
        systemd.build_user_service(launch_config)
        if scope == "user"
        else systemd.build_system_service(launch_config, "root")
    )
    (unit_path := tmp_path / "albumd.service").write_text(service.text)

    def verify_unit(**environment):
        return subprocess.run(
            ["systemd-analyze", f"--{scope}", "verify", unit_path],
            env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)} | environment,
            capture_output=True,
            text=True,
        )

    result = verify_unit()
    assert (result.returncode, [line for line in result.stderr.splitlines() if "albumd" in line]) == (0, [])
    assert f"Environment: ALBUMD_HOME={tmp_path / name}\n" in verify_unit(SYSTEMD_LOG_LEVEL="debug").stdout


def test_service_command_starts_albumd():
    result = subprocess.run(
        DaemonLaunchConfig(sys.executable, {}).build_command("--help"), capture_output=True, text=True, check=True
    )
    assert "--log" in result.stdout and "--home" in result.stdout


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_launch_agent_preserves_special_characters(name):
    service = launchd.build_launch_agent(
        DaemonLaunchConfig(f"/{name}/<python>", {"ALBUMD_HOME": name}), Path("/log"), 501
    )
    agent = plistlib.loads(service.text.encode())
    assert agent["ProgramArguments"] == [f"/{name}/<python>", "-P", "-m", "albumd", "run", "--log", "/log"]
    assert agent["EnvironmentVariables"] == {"ALBUMD_HOME": name}


def test_logon_task_preserves_special_characters_and_rejects_placeholders():
    launch_config = DaemonLaunchConfig(r"C:\Tom & Ann's\100%\python.exe", {"ALBUMD_HOME": r"D:\my index"})
    service = windows.build_logon_task(launch_config, Path("albumd.log"), r"PC\Tom & Ann")
    task = ElementTree.fromstring(service.text.encode(service.encoding))
    assert task.findtext(".//{*}Command") == '"C:\\Tom & Ann\'s\\100%\\pythonw.exe"'
    assert task.findtext(".//{*}Arguments") == r'-P -m albumd run --log albumd.log --home "D:\my index"'
    assert task.findtext(".//{*}LogonTrigger/{*}UserId") == r"PC\Tom & Ann"
    with pytest.raises(AlbumdError, match="%TEMP%"):
        windows.build_logon_task(replace(launch_config, python_path=r"C:\%TEMP%\python.exe"), Path("albumd.log"), "ann")


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_system_unit_under_sudo_runs_as_invoking_user(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("SUDO_USER", "ann")
    monkeypatch.setenv("ALBUMD_HOME", str(tmp_path))
    lines = build_platform_service(AppPaths.from_environment()).text.splitlines()
    assert {"User=ann", f'Environment="ALBUMD_HOME={tmp_path}"', "WantedBy=multi-user.target"} <= set(lines)
    monkeypatch.setenv("ALBUMD_HOME", "a\nExecStartPre=/bin/true")
    with pytest.raises(AlbumdError, match="unprintable"):
        build_platform_service(AppPaths.from_environment())


def test_install_enables_unit_and_uninstall_removes_it(tmp_path, read_systemctl_calls):
    service = systemd.build_user_service(DaemonLaunchConfig(sys.executable, {}))
    assert service.path.is_relative_to(tmp_path)
    install_service(service)
    assert service.path.read_text() == service.text
    assert read_systemctl_calls() == ["--user daemon-reload", "--user enable --now albumd.service"]
    assert uninstall_service(service)
    assert read_systemctl_calls()[-1] == "--user disable --now albumd.service"
    assert not service.path.exists()
    assert not uninstall_service(service)


def test_failed_start_removes_definition(read_systemctl_calls, monkeypatch):
    monkeypatch.setenv("FAULT", "Failed to connect to bus")
    service = systemd.build_user_service(DaemonLaunchConfig(sys.executable, {}))
    with pytest.raises(AlbumdError, match="Failed to connect to bus"):
        install_service(service)
    assert not service.path.exists()


@pytest.mark.parametrize("action", [install_service, uninstall_service])
def test_unit_without_signature_is_not_modified(read_systemctl_calls, action):
    service = systemd.build_user_service(DaemonLaunchConfig(sys.executable, {}))
    service.path.parent.mkdir(parents=True)
    service.path.write_text("[Unit]\n")
    with pytest.raises(AlbumdError, match="did not write"):
        action(service)
    assert service.path.read_text() == "[Unit]\n"


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """Installed agent, with a stub launchctl that rejects `bootstrap` twice after `bootout`, as launchd may."""
    script = tmp_path / "bin" / "launchctl"
    script.parent.mkdir()
    script.write_text(
        '#!/bin/sh\ncd "$HOME"\ncase $1 in\n'
        "bootout) rm running; touch stopping-1 stopping-2;;\n"
        'bootstrap) for stopping in stopping-*; do rm "$stopping" && exit 5; done\n'
        'grep -q broken "$3" && exit 5; touch running;;\n'
        "esac\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    service = launchd.build_launch_agent(DaemonLaunchConfig(sys.executable, {}), tmp_path / "log", 501)
    install_service(service)
    return service


def test_reinstall_retries_until_old_launchd_job_exits(agent, tmp_path):
    install_service(agent)
    assert agent.path.read_text() == agent.text and (tmp_path / "running").exists()


def test_failed_reinstall_restores_previous_definition(agent, tmp_path):
    with pytest.raises(AlbumdError, match="stays installed as it was, and is running again"):
        install_service(replace(agent, text=agent.text + "broken", stop_timeout_seconds=1))
    assert agent.path.read_text() == agent.text and (tmp_path / "running").exists()
