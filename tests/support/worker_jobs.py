"""Fault-injecting jobs for real worker processes."""

import os
import signal
import time


def record_attempt(attempts_path):
    with open(attempts_path, "a") as file:
        file.write("x")


def crash_worker(attempts_path):
    record_attempt(attempts_path)
    os.kill(os.getpid(), signal.SIGKILL)


def crash_worker_once(attempts_path):
    if not attempts_path.exists():
        crash_worker(attempts_path)
    return "done"


def block_forever(attempts_path):
    record_attempt(attempts_path)
    time.sleep(3600)


def exhaust_memory():
    return bytearray(2**60)


def write_to_stdout():
    os.write(1, b"noise on standard output")
    return "clear"


def raise_opencv_error():
    import cv2

    cv2.resize(None, (1, 1))
