import os
import re
import stat
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.config import AppPaths, Settings, list_setting_names, load_settings
from albumd.errors import UsageError

PROJECT_DIRECTORY = Path(__file__).parents[1]


@pytest.fixture
def load_config(tmp_path):
    def load_config(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_settings(AppPaths.from_directory(tmp_path))

    return load_config


def test_missing_file_gives_defaults(tmp_path):
    settings = load_settings(AppPaths.from_directory(tmp_path / "new"))
    assert (settings.fix.schedule, settings.fix.closed_eyes, settings.web.host) == ("0 3 * * *", "auto", "127.0.0.1")


def test_example_config_lists_every_key_with_its_default(load_config):
    example = (PROJECT_DIRECTORY / "config.example.toml").read_text()
    assert load_config(example) == Settings()
    uncommented_text = re.sub(r"(?m)^# (\w+ = )", r"\1", example)
    example_values = tomllib.loads(uncommented_text)
    names = [f"[{section}] {key}" for section, keys in example_values.items() if section != "folders" for key in keys]
    assert ["folders", *names] == list_setting_names()
    values, defaults = load_config(uncommented_text).model_dump(), Settings().model_dump()
    for section in example_values.keys() - {"folders"}:
        for key, default in defaults[section].items():
            assert default in (None, [], values[section][key]), key


def test_docs_list_every_key():
    page = (PROJECT_DIRECTORY / "docs" / "settings.md").read_text()
    assert re.findall(r"(?m)^\| `(.+?)` \|", page.split("## Keys")[1].split("\n## ")[0]) == list_setting_names()


def test_container_config_separates_output_from_photos(load_config):
    settings = load_config((PROJECT_DIRECTORY / "config.docker.toml").read_text())
    assert (settings.folders, settings.fix.output_dir) == ([Path("/photos")], Path("/fixed"))
    assert f'"{settings.web.port}:{settings.web.port}"' in (PROJECT_DIRECTORY / "compose.yaml").read_text()


def test_byte_order_mark_and_crlf_are_accepted(load_config, tmp_path):
    assert load_config('folders = ["Fotos März"]\r\n[fix]\r\nred_eye = false', "utf-8-sig").folders == [
        tmp_path / "Fotos März"
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_non_utf8_file_raises_usage_error(load_config, encoding):
    with pytest.raises(UsageError, match="not UTF-8"):
        load_config('folders = ["März"]', encoding)


def test_paths_resolve_against_home_or_config_directory(load_config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    settings = load_config('folders = ["~/Pictures", "../up/"]\n[fix]\noutput_dir = "out"\n[models]\ndir = "~"')
    assert settings.folders == [Path("/home/ann/Pictures"), tmp_path.parent / "up"]
    assert (settings.fix.output_dir, settings.models.dir) == (tmp_path / "out", Path("/home/ann"))


@pytest.mark.parametrize("path", [r"C:\Users\ann", r"D:\Photos", r"D:\backup\new", "D:\\", r"\\nas\photos"])
def test_backslashes_in_double_quotes_raise_usage_error(load_config, path):
    with pytest.raises(UsageError, match="single quotes"):
        load_config(f'folders = ["{path}"]')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[fix]\nshedule = ''", "[fix] shedule is not a setting (did you mean [fix] schedule?)"),
        ("[fix]\nfolders = []", "did you mean folders, above the first section?"),
        ("workers = 2", "did you mean [index] workers?"),
        ("[Fix]\nred_eye = true", "[Fix] is not a section (did you mean [fix]?)"),
        ("fix = true", "fix should be a section"),
        ("folders = '/photos'", "folders should be a list"),
        ("folders = ['']", "folders should be a folder's path"),
        ("[index]\nworkers = 0", "[index] workers should be"),
        ("[index]\nworkers = true", "[index] workers should be"),
        ("[watch]\nrescan_minutes = nan", "[watch] rescan_minutes should be"),
        ("[eyes]\nclosed_threshold = 50", "[eyes] closed_threshold should be"),
        ("[fix]\nred_eye = 'no'", "[fix] red_eye should be true or false"),
        ("[fix]\nclosed_eyes = false", "[fix] closed_eyes should be 'auto', 'always', 'donor' or 'off'"),
        ("[fix]\nschedule = '3am'", "[fix] schedule should be cron's five fields"),
        ("[fix]\nschedule = '0 0 3 * * *'", "[fix] schedule should be cron's five fields"),
        ("[fix]\nschedule = '0 25 * * *'", "[fix] schedule is not a cron schedule (bad hour)"),
        ("[web]\nport = 70000", "[web] port should be"),
        ("[web]\nurl = 'nas.local'", "[web] url should be"),
        ("[web]\nurl = 'http://nas/albumd'", "[web] url should end"),
        ("[web]\nport = 1\n[fix]\nred_eye = False", "(at line 4, column 11) in `red_eye = False`"),
        ("[web]\nport =\u00a01", "NO-BREAK SPACE"),
        ("[fix]\nschedule = “@daily”", "LEFT DOUBLE QUOTATION MARK"),
    ],
)
def test_invalid_config_gives_one_line_error_naming_the_key(load_config, text, message):
    with pytest.raises(UsageError) as error_info:
        load_config(text)
    assert message in str(error_info.value)
    assert "\n" not in str(error_info.value)


def test_cron_aliases_and_fractional_minutes_are_accepted(load_config):
    settings = load_config("[fix]\nschedule = '@weekly'\n[watch]\nrescan_minutes = 0.05")
    assert (settings.fix.schedule, settings.watch.rescan_minutes) == ("0 0 * * 0", 0.05)
    assert load_config("[fix]\nschedule = ' 30\u00a02 * *  sun'").fix.schedule == "30 2 * * sun"


TOML_VALUES = [
    "0",
    "-1",
    "1.5",
    "inf",
    "true",
    "''",
    "'x'",
    "'* * * * *'",
    "[]",
    "[1]",
    "['a']",
    "{}",
    "{a=1}",
    "2024-01-01",
]


@given(name=st.sampled_from(list_setting_names()), value=st.sampled_from(TOML_VALUES))
def test_any_value_is_accepted_or_error_names_its_key(tmp_path_factory, name, value):
    app_paths = AppPaths.from_directory(tmp_path_factory.mktemp("home"))
    app_paths.config_path.write_text(name.replace(" ", "\n") + f" = {value}")
    try:
        load_settings(app_paths)
    except UsageError as error:
        assert f": {name} " in str(error)


def test_albumd_home_contains_all_paths_and_is_private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ALBUMD_HOME", "here")
    (tmp_path / "here").mkdir(0o755)
    app_paths = AppPaths.from_environment()
    app_paths.create_directories()
    assert (app_paths.config_path, app_paths.database_path) == (
        tmp_path / "here" / "config.toml",
        tmp_path / "here" / "albumd.db",
    )
    assert app_paths.cache_directory.is_relative_to(tmp_path / "here")
    assert stat.S_IMODE(os.stat(app_paths.data_directory).st_mode) == 0o700


def test_enumerated_values_are_case_insensitive(load_config):
    settings = load_config('[fix]\nclosed_eyes = "Donor"\n[eyes]\nmethod = " NETWORK"')
    assert (settings.fix.closed_eyes, settings.eyes.method) == ("donor", "network")
