"""Application paths, and the settings in config.toml."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from albumd.errors import AlbumdError, UsageError
from albumd.findings import CLOSED_SCORE_THRESHOLD, EyeMethod

PRIVATE_DIRECTORY_MODE = 0o700
CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MINUTES_PER_YEAR = 365 * 24 * 60
SECONDS_PER_DAY = 24 * 60 * 60
# Exceeds the core count of any home machine. A larger value is a typo, and would exhaust memory.
MAX_WORKERS = 256
TYPE_DESCRIPTIONS = {
    "bool_type": "true or false, without quotes",
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "string_type": "text, in quotes",
    "list_type": 'a list, like ["one", "another"]',
}
BACKSLASH_HINT = r"write a Windows path in single quotes, like 'D:\Photos'"


@dataclass(frozen=True)
class AppPaths:
    """The paths of albumd's own files: configuration, data and cache."""

    config_path: Path
    data_directory: Path
    cache_directory: Path

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return paths that are all inside `directory`."""
        return cls(directory / "config.toml", directory, directory / "cache")

    @classmethod
    def from_environment(cls) -> Self:
        """Return the paths inside ALBUMD_HOME if it is set, or else the platform's defaults."""
        if directory := os.environ.get("ALBUMD_HOME"):
            return cls.from_directory(_make_absolute_path(directory, Path()))
        defaults = platformdirs.PlatformDirs("albumd", appauthor=False)
        return cls(defaults.user_config_path / "config.toml", defaults.user_data_path, defaults.user_cache_path)

    @property
    def database_path(self) -> Path:
        """The path of the index."""
        return self.data_directory / "albumd.db"

    def create_directories(self) -> None:
        """Create the data and cache directories with mode 0700: they contain faces, names and the access token."""
        for directory in (self.data_directory, self.cache_directory):
            try:
                directory.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            except OSError as error:
                raise AlbumdError(f"Cannot create albumd's directory {directory}: {error.strerror}.") from error
            # chmod fails on a volume owned by another user; `albumd doctor` reports that case.
            with suppress(OSError):
                directory.chmod(PRIVATE_DIRECTORY_MODE)


def _make_absolute_path(text: str, base_directory: Path) -> Path:
    return Path(os.path.abspath(base_directory / os.path.expanduser(text)))


def _parse_directory(value: object, info: ValidationInfo) -> Path:
    """Return `value` as an absolute path. `~` is expanded, and a relative path starts at the config directory."""
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("should be a folder's path, in quotes")
    # In double quotes, TOML parses the \b of "D:\backup" as a backspace, and the \\ of "\\nas" as one backslash.
    if re.search(r"[\x00-\x1f]|^\\(?!\\)", str(value)):
        raise ValueError(f"has lost a backslash; {BACKSLASH_HINT}")
    return _make_absolute_path(str(value), info.context or Path())


def _parse_model_source(value: object, info: ValidationInfo) -> str | Path:
    """Return `value` unchanged if it is a hub id that names no directory, or else as an absolute path."""
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("should be a model's id or a folder's path, in quotes")
    directory = _parse_directory(value, info)
    is_hub_id = isinstance(value, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value, re.ASCII)
    return value if is_hub_id and not os.path.isdir(directory) else directory


def _parse_schedule(schedule: str) -> str:
    schedule = CRON_ALIASES.get(schedule.strip().lower(), " ".join(schedule.split()))
    if not schedule:
        return schedule
    if len(schedule.split()) != 5:
        raise ValueError('should be cron\'s five fields, like "0 3 * * *", or "" for none')
    try:
        next(CronSim(schedule, datetime.now()))
    except CronSimError as error:
        raise ValueError(f"is not a cron schedule ({str(error).lower()})") from error
    except StopIteration:
        raise ValueError("never matches any date") from None
    return schedule


def _parse_origin(url: str, example: str = "http://nas.local:8471") -> str:
    parts = urlsplit(url)
    # Reading `port` raises ValueError if it is not numeric.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f'should be an address like "{example}"')
    if parts.username is not None or url.rstrip("/").lower() != f"{parts.scheme}://{parts.netloc}".lower():
        raise ValueError(f'should end with the name or port, like "{example}"')
    return url.rstrip("/").lower()


def _parse_immich_url(url: str) -> str:
    """Return the origin of `url`. Immich's own clients take the address with the suffix /api."""
    return _parse_origin(url.rstrip("/").removesuffix("/api"), example="http://nas.local:2283")


def _parse_file_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("should be a file's path, in quotes")
    return _parse_directory(value, info)


def _parse_path_map(value: object, info: ValidationInfo) -> dict[Path, str]:
    """Return `value` with absolute local directories as keys, and Immich's without a trailing slash as values."""
    if not isinstance(value, dict) or not all(isinstance(path, str) and path[:1] == "/" for path in value.values()):
        raise ValueError('should map albumd\'s paths to Immich\'s, like { "/volume1/photo" = "/mnt/media" }')
    return {_parse_directory(directory, info): path.rstrip("/") for directory, path in value.items()}


DirectorySetting = Annotated[Path, BeforeValidator(_parse_directory)]
CASE_INSENSITIVE = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)


class SettingsSection(BaseModel):
    """The base class of settings: immutable, strictly typed, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class IndexSettings(SettingsSection):
    """The `[index]` section."""

    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = None
    """None means one per core, limited by memory."""
    exclude: list[Annotated[str, Field(min_length=1)]] = []
    timeout_seconds: Annotated[float, Field(gt=0, le=SECONDS_PER_DAY)] = 300
    """The default far exceeds the time to analyse a 1 GB scanned image on a slow NAS."""


class WatchSettings(SettingsSection):
    """The `[watch]` section."""

    settle_seconds: Annotated[float, Field(ge=0, le=SECONDS_PER_DAY)] = 5
    rescan_minutes: Annotated[float, Field(gt=0, le=MINUTES_PER_YEAR)] | None = None
    """None means daily, or hourly on network file systems."""


class EyeSettings(SettingsSection):
    """The `[eyes]` section."""

    method: Annotated[EyeMethod, CASE_INSENSITIVE] = "network"
    closed_threshold: Annotated[float, Field(ge=0, le=1)] = CLOSED_SCORE_THRESHOLD


class FixSettings(SettingsSection):
    """The `[fix]` section."""

    schedule: Annotated[str, AfterValidator(_parse_schedule)] = "0 3 * * *"
    """A five-field cron expression, with aliases such as @daily expanded. Empty disables scheduled runs."""
    backlog: bool = False
    output_dir: DirectorySetting | None = None
    closed_eyes: Annotated[Literal["auto", "always", "donor", "off"], CASE_INSENSITIVE] = "auto"
    red_eye: bool = True


class WebSettings(SettingsSection):
    """The `[web]` section."""

    port: Annotated[int, Field(ge=0, le=65535)] = 8471
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    url: Annotated[str, AfterValidator(_parse_origin)] | None = None
    """The review page's origin for other devices, in lower case and without a trailing slash."""
    cache_megabytes: Annotated[int, Field(ge=1)] = 500


class ModelSettings(SettingsSection):
    """The `[models]` section."""

    dir: DirectorySetting | None = None


class SearchSettings(SettingsSection):
    """The `[search]` section."""

    model: Annotated[str | Path, BeforeValidator(_parse_model_source)] = "google/siglip2-base-patch16-224"
    """A hub id as a string, or a directory as a path."""


class ImmichSettings(SettingsSection):
    """The `[immich]` section."""

    url: Annotated[str, AfterValidator(_parse_immich_url)] | None = None
    """None disables the sync."""
    api_key_file: Annotated[Path, BeforeValidator(_parse_file_path)] | None = None
    """None means immich.key in the config directory."""
    path_map: Annotated[dict[Path, str], BeforeValidator(_parse_path_map)] | None = None
    highlights_per_year: Annotated[int, Field(ge=0, le=10_000)] = 50


class Settings(SettingsSection):
    """The contents of config.toml."""

    folders: list[DirectorySetting] = []
    index: IndexSettings = IndexSettings()
    watch: WatchSettings = WatchSettings()
    eyes: EyeSettings = EyeSettings()
    fix: FixSettings = FixSettings()
    web: WebSettings = WebSettings()
    models: ModelSettings = ModelSettings()
    search: SearchSettings = SearchSettings()
    immich: ImmichSettings = ImmichSettings()


def load_settings(app_paths: AppPaths) -> Settings:
    """Load the config file, or return the defaults if it is missing. Raise UsageError, naming the key, if invalid."""
    config_path = app_paths.config_path
    try:
        # Notepad may write a byte order mark.
        text = config_path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return Settings()
    except UnicodeDecodeError as error:
        raise UsageError(f"{config_path} is not UTF-8 text. Save it again, with UTF-8 as its encoding.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {config_path}: {error.strerror}.") from error
    try:
        return Settings.model_validate(tomllib.loads(text), context=config_path.parent)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{config_path} is not valid TOML: {error}{_format_error_line(text, error)}.") from error
    except ValidationError as error:
        raise UsageError(f"{config_path}: {'; '.join(map(_format_validation_error, error.errors()))}.") from error


def list_setting_names() -> list[str]:
    """Return every key in the documentation's notation, such as `folders` and `[index] workers`."""
    names = []
    for name, value in Settings():
        names += [f"[{name}] {key}" for key, _ in value] if isinstance(value, SettingsSection) else [name]
    return names


def _format_error_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quote the line of `error` with non-ASCII characters named, which exposes look-alike spaces and quotes."""
    line_match = re.search(r"at line (\d+)", str(error))
    line = (text.split("\n")[int(line_match[1]) - 1] if line_match else text.strip().split("\n")[-1]).strip()
    hint = f"; {BACKSLASH_HINT}" if re.search(r'"[^"]*\\', line) else ""
    return f" in `{line.encode('ascii', 'namereplace').decode()}`{hint}"


def _format_validation_error(error: ErrorDetails) -> str:
    *section, key = (part for part in error["loc"] if isinstance(part, str))
    name = f"[{section[0]}] {key}" if section else key
    if error["type"] == "model_type":
        return f"{key} should be a section, headed [{key}]"
    if error["type"] in TYPE_DESCRIPTIONS:
        return f"{name} should be {TYPE_DESCRIPTIONS[error['type']]}"
    if error["type"] == "extra_forbidden":
        if not section and isinstance(error["input"], dict):
            sections = {field: f"[{field}]" for field, value in Settings() if isinstance(value, SettingsSection)}
            return f"[{key}] is not a section" + _format_suggestion(key, sections)
        settings = {setting.split()[-1]: setting for setting in list_setting_names()}
        return f"{name} is not a setting" + _format_suggestion(key, settings)
    return f"{name} {error['msg'].removeprefix('Value error, ').removeprefix('Input ').removeprefix('String ')}"


def _format_suggestion(text: str, display_names: dict[str, str]) -> str:
    for match in get_close_matches(text.lower(), display_names, n=1):
        location_hint = "" if "[" in display_names[match] else ", above the first section"
        return f" (did you mean {display_names[match]}{location_hint}?)"
    return ""
