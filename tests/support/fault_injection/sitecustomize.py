"""Start-up hook for processes under test: logs each access to the photos, and injects faults."""

import os
import signal
import sys
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

ROOT_DIRECTORY = os.environ["FAULTS_ROOT"]
IS_WORKER = "albumd.workers.child" in sys.orig_argv
ACCESS_LOG_DESCRIPTOR = os.open(f"{ROOT_DIRECTORY}/access.log", os.O_WRONLY | os.O_APPEND)


def handle_audit_event(event, arguments):
    if event not in ("open", "os.scandir", "os.listdir", "os.utime", "stat"):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    path = os.fsdecode(arguments[0])
    name = os.path.basename(path)
    if event == "open" and path.startswith(f"{ROOT_DIRECTORY}/home/locks/photo"):
        os.write(ACCESS_LOG_DESCRIPTOR, f"lock {os.getpid()}\n".encode())
    if path.startswith(f"{ROOT_DIRECTORY}/share"):
        simulate_share_hang(event)
    is_probe = event == "open" and threading.current_thread().name == "disk"
    if path.startswith(f"{ROOT_DIRECTORY}/photos") and not is_probe:
        os.write(ACCESS_LOG_DESCRIPTOR, os.fsencode(f"{event} {name}\n"))
        inject_fault(event, name)


def simulate_share_hang(event):
    """Block every call while the file `hang-all` exists, and only `open` while `hang-reads` exists."""
    while os.access(f"{ROOT_DIRECTORY}/hang-all", os.F_OK) or (
        event == "open" and os.access(f"{ROOT_DIRECTORY}/hang-reads", os.F_OK)
    ):
        time.sleep(0.05)


def inject_fault(event, name):
    if event == "os.utime" and name.startswith(".albumd-") and os.path.exists(f"{ROOT_DIRECTORY}/kill-at-next-copy"):
        os.remove(f"{ROOT_DIRECTORY}/kill-at-next-copy")
        os.kill(os.getpid(), signal.SIGKILL)
    if event != "open":
        return
    if name == "crashes.jpg":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "out-of-memory.jpg":
        raise MemoryError
    while name == "blocking.jpg" and not os.path.exists(f"{ROOT_DIRECTORY}/unblock-read"):
        time.sleep(0.05)


def wrap_with_audit(stat):
    def audit_and_stat(path, **options):
        sys.audit("stat", path)
        return stat(path, **options)

    return audit_and_stat


class OffsetClock(datetime):
    @classmethod
    def now(cls, tz=None):
        offsets = Path(ROOT_DIRECTORY, "clock-offset-days").read_text().split()
        return datetime.now(tz) + timedelta(days=sum(map(int, offsets)))


if os.path.exists(f"{ROOT_DIRECTORY}/clock-offset-days"):
    import apscheduler.schedulers.base

    apscheduler.schedulers.base.datetime = OffsetClock

if os.path.exists(f"{ROOT_DIRECTORY}/share") and not IS_WORKER:
    import albumd.filesystem.timeouts

    albumd.filesystem.timeouts.DAEMON_TIMEOUT_SECONDS = 2

os.stat, os.lstat = wrap_with_audit(os.stat), wrap_with_audit(os.lstat)
sys.addaudithook(handle_audit_event)
