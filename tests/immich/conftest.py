import os
from dataclasses import replace

import pytest

from albumd.config import load_settings
from albumd.immich import client
from albumd.immich.sync import sync_immich
from albumd.library.fix import fix_photos
from tests.support.copy_library import make_red_eye_file
from tests.support.immich_server import API_KEY, MockImmich
from tests.support.retakes import encode_frame, make_frame


class SyncHarness:
    """A test library, and a mock server that sees its photo directory as /mnt/media."""

    def __init__(self, test_library, server):
        self.test_library, self.server = test_library, server
        (test_library.home_directory / "immich.key").write_text(f"{API_KEY}\n")
        self.write_config()

    @property
    def library(self):
        return self.test_library.library

    def write_config(self, config="", remote_directory="/mnt/media"):
        self.test_library.write_config(config)
        with (self.test_library.home_directory / "config.toml").open("a") as file:
            file.write(f"\n[immich]\nurl = '{self.server.url}/api'\n")
            file.write(f"path_map = {{ '{self.test_library.photo_directory}' = '{remote_directory}' }}\n")
        self.test_library.library = replace(self.library, settings=load_settings(self.library.app_paths))

    def add_fixed_photo(self):
        photo = self.test_library.add_photo("a.jpg", make_red_eye_file())
        self.test_library.scan_photos()
        fix_photos(self.library, [photo])
        self.scan_photos()
        return photo

    def add_burst(self):
        """Add the keeper b0.jpg and its retakes b1.jpg and b2.jpg."""
        frames = [encode_frame(make_frame(2 * index, sigma), index) for index, sigma in enumerate((0.1, 0.8, 1.0))]
        paths = [self.test_library.add_photo(f"b{index}.jpg", frame) for index, frame in enumerate(frames)]
        self.scan_photos()
        return paths

    def scan_photos(self):
        """Scan with albumd and with Immich, which trashes the assets of missing files."""
        self.test_library.scan_photos()
        paths = {f"/mnt/media/{path.name}" for path in self.test_library.photo_directory.glob("*.jpg")}
        for path in sorted(paths - self.server.assets_by_path.keys()):
            self.server.add_asset(path)
        for path, asset in self.server.assets_by_path.items():
            asset["isTrashed"] = path not in paths

    def run_sync(self, **options):
        self.server.requests.clear()
        return sync_immich(self.library, **options)

    def get_asset(self, name):
        return self.server.assets_by_path[f"/mnt/media/{name}"]

    def get_asset_ids(self, *names):
        return [self.get_asset(name)["id"] for name in names]

    def get_names(self, asset_ids):
        return [os.path.basename(self.server.assets[asset_id]["originalPath"]) for asset_id in asset_ids]

    def list_stacks(self):
        return sorted([names[0], *sorted(names[1:])] for names in map(self.get_names, self.server.stacks.values()))

    def list_favourites(self):
        return sorted(self.get_names(key for key, asset in self.server.assets.items() if asset["isFavorite"]))

    def list_albums(self):
        return [(item["albumName"], sorted(self.get_names(item["assetIds"]))) for item in self.server.albums.values()]

    def get_server_state(self):
        return self.list_stacks(), self.list_favourites(), self.list_albums()

    def list_write_requests(self):
        return [(method, path) for method, path in self.server.requests if method != "GET" and "search" not in path]


@pytest.fixture
def harness(warm_library, monkeypatch):
    monkeypatch.setattr(client, "RETRY_DELAYS_SECONDS", (0, 0))
    with MockImmich() as server:
        yield SyncHarness(warm_library, server)
