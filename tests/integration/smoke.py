"""End-to-end smoke test of an installed albumd, which runs outside the checkout.

Usage: python -m tests.integration.smoke ALBUMD EMPTY_DIRECTORY
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support import pictures


def main(command, directory):
    photo_directory = directory / "photos"
    photo_directory.mkdir()
    environment = {**os.environ, "ALBUMD_HOME": str(directory / "home")}
    environment.pop("PYTHONPATH", None)

    def run_albumd(*arguments):
        result = subprocess.run(
            [command, *arguments], cwd=directory, env=environment, stdout=subprocess.PIPE, check=True
        )
        return result.stdout.decode()

    (photo_directory / "red.jpg").write_bytes(pictures.encode_pixels(pictures.make_red_eye_portrait()))
    run_albumd("scan", photo_directory)
    run_albumd("fix", "--pending")
    assert (photo_directory / "red.fixed.jpg").exists()

    with subprocess.Popen([command, "run"], cwd=directory, env=environment) as daemon:
        try:
            (photo_directory / "blink.jpg").write_bytes(pictures.encode_pixels(pictures.make_blink_portrait()))
            deadline = time.monotonic() + 120
            while "blink.jpg" not in run_albumd("list", "--closed-eyes"):
                assert time.monotonic() < deadline, "the daemon never indexed the new photo"
                time.sleep(0.5)
            review_url = json.loads(run_albumd("status", "--json"))["review_url"]
            assert b"albumd" in build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(review_url).read()
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    print("The installed albumd scans, fixes, watches and serves its page.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
