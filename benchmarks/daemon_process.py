"""Real daemon on a temporary library, with memory sampling."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

import psutil

from benchmarks.page import find_free_port
from benchmarks.temporary_library import ALBUMD_COMMAND, TemporaryLibrary

NO_SCHEDULE_CONFIG = '[fix]\nschedule = ""\n'
POLL_INTERVAL_SECONDS = 0.1
TIMEOUT_SECONDS = 900


class DaemonProcess:
    """Running `albumd run` process that logs to `log_path`."""

    def __init__(self, library: TemporaryLibrary) -> None:
        self.log_path = library.home_directory / "daemon.log"
        self.rss_samples_mb: list[float] = []
        """Total RSS of the daemon and its workers, sampled by `wait_until`. Shared libraries count once per process."""
        with self.log_path.open("ab") as log_file:
            self.process = psutil.Popen(
                [*ALBUMD_COMMAND, "run", library.photo_directory], env=library.environment, stderr=log_file
            )

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Poll `condition` until it is truthy. Raise RuntimeError if the daemon exits or on timeout."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The daemon exited or timed out. Log:\n{self.log_path.read_text()}")
            self.rss_samples_mb.append(sum(map(get_rss_mb, [self.process, *self.process.children()])))
            time.sleep(POLL_INTERVAL_SECONDS)


@contextmanager
def start_daemon(library: TemporaryLibrary, config: str, *, has_web_server: bool = False) -> Generator[DaemonProcess]:
    """Run a daemon with the TOML text `config`, and send it SIGKILL on exit."""
    (library.home_directory / "config.toml").write_text(
        f"{config}[web]\nport = {find_free_port() if has_web_server else 0}\n"
    )
    daemon = DaemonProcess(library)
    try:
        yield daemon
    finally:
        with suppress(psutil.NoSuchProcess):
            daemon.process.kill()
        daemon.process.wait()


def get_rss_mb(process: psutil.Process) -> float:
    """Return the resident set size of `process`, or 0 if it has exited."""
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss / 1e6
    return 0
