"""Translation of albumd's paths to Immich's."""

import json
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from albumd.filesystem.paths import resolve_path
from albumd.immich.models import Asset

# A more frequent file name is weak evidence for a map, and pairing all of its files would be quadratic.
MAX_ASSETS_PER_NAME = 20


class AssetMatcher:
    """A lookup of `assets` by local path. The longest matching prefix in `path_map` applies."""

    def __init__(self, assets: Iterable[Asset], path_map: Mapping[Path, str]) -> None:
        # A path can have both a trashed asset and a current one; the later item wins.
        sorted_assets = sorted(assets, key=lambda asset: (not asset.is_trashed, asset.id))
        self._assets_by_path = {asset.original_path: asset for asset in sorted_assets}
        prefixes = {_decode_path(resolve_path(path)).rstrip("/") + "/": f"{value}/" for path, value in path_map.items()}
        self._prefixes = sorted(prefixes.items(), key=lambda item: -len(item[0]))

    def find_asset(self, local_path: bytes | None) -> Asset | None:
        """Return the asset for `local_path`, or None."""
        if local_path is None:
            return None
        path = _decode_path(local_path)
        path = next((new + path.removeprefix(old) for old, new in self._prefixes if path.startswith(old)), path)
        # macOS lists the names on an SMB share in decomposed form.
        return self._assets_by_path.get(path) or self._assets_by_path.get(unicodedata.normalize("NFC", path))

    def suggest_path_map(self, local_paths: Iterable[bytes]) -> str | None:
        """Return the TOML for the prefix pair that matches most of `local_paths`, or None if no file name matches."""
        remote_paths = defaultdict(list)
        for path in self._assets_by_path:
            remote_paths[path.rpartition("/")[2]].append(path)
        prefix_counts: Counter[tuple[str, str]] = Counter()
        for path in map(_decode_path, local_paths):
            if len(candidates := remote_paths[path.rpartition("/")[2]]) <= MAX_ASSETS_PER_NAME:
                prefix_counts.update(_strip_common_suffix(path, candidate) for candidate in candidates)
        if not prefix_counts:
            return None
        local, remote = (json.dumps(prefix, ensure_ascii=False) for prefix in prefix_counts.most_common(1)[0][0])
        return f"path_map = {{ {local} = {remote} }}"


def _decode_path(path: bytes) -> str:
    return os.fsdecode(path).replace(os.sep, "/")


def _strip_common_suffix(local_path: str, remote_path: str) -> tuple[str, str]:
    local_parts, remote_parts = local_path.split("/"), remote_path.split("/")
    while min(len(local_parts), len(remote_parts)) > 1 and local_parts[-1] == remote_parts[-1]:
        del local_parts[-1], remote_parts[-1]
    return "/".join(local_parts) or "/", "/".join(remote_parts) or "/"
