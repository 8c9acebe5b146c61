import csv
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image, ImageColor
from typer.main import get_command

from albumd.cli.app import COMMAND_MODULES, build_app
from albumd.errors import AlbumdError
from albumd.export.annotation import STATE_COLOURS, write_annotated_image
from albumd.library.queries.photo_details import get_photo_details
from tests.cli.conftest import reset_sigint_handler
from tests.support import pictures
from tests.support.harness import ALBUMD_COMMAND

INFINITE_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"


def capture_stdout(library, *arguments):
    return subprocess.run(
        [*ALBUMD_COMMAND, *arguments], env=library.environment, capture_output=True, check=True
    ).stdout


def test_scan_prints_counts_and_next_steps(scanned_library):
    totals_line, findings_line, bursts_line = scanned_library.first_scan.stdout.splitlines()
    assert totals_line.startswith("8 photos: 7 analysed, 1 failed")
    assert findings_line == "1 with closed eyes, 1 with red eyes, 1 unreadable."
    assert bursts_line.startswith("1 burst, and ")
    assert "albumd fix --pending" in scanned_library.first_scan.stderr
    assert "nothing new" in scanned_library.run_command("scan").stdout


def test_piped_list_prints_exact_paths_one_per_line(scanned_library):
    assert (
        scanned_library.run_command("list", "--closed-eyes").stdout
        == f"{scanned_library.photo_directory / 'blink.jpg'}\n"
    )
    directory = scanned_library.photo_directory / "special"
    assert capture_stdout(scanned_library, "list", directory, "-0").split(b"\0") == [
        *sorted(scanned_library.special_paths),
        b"",
    ]
    assert capture_stdout(scanned_library, "list", directory).splitlines() == [
        path.replace(b"\n", b"\\n") for path in sorted(scanned_library.special_paths)
    ]


def test_list_json_and_csv_contain_same_rows(scanned_library):
    json_rows = json.loads(capture_stdout(scanned_library, "list", "--json"))
    csv_rows = csv.DictReader(io.StringIO(capture_stdout(scanned_library, "list", "--csv").decode(), newline=""))
    assert [row["path"] for row in json_rows] == [row["path"] for row in csv_rows]
    assert {row["path"]: row["status"] for row in json_rows} == dict(
        map(dict.values, scanned_library.fetch_rows("SELECT path, status FROM photos"))
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["list"],
        ["list", "-0"],
        ["list", "--csv"],
        ["sql", "SELECT path FROM photos"],
        ["show", "{}"],
        ["list", ".", "{}"],
    ],
)
def test_terminal_output_escapes_control_characters(scanned_library, run_in_terminal, arguments):
    output = run_in_terminal(
        scanned_library, *(argument.format(os.fsdecode(scanned_library.special_paths[0])) for argument in arguments)
    )
    assert "a\\x1b[31m.jpg" in output
    assert "\x1b" not in output


def test_show_with_draw_prints_json_and_writes_annotated_image(scanned_library, tmp_path):
    details = json.loads(
        scanned_library.run_command(
            "show", scanned_library.photo_directory / "red.jpg", "--json", "--draw", tmp_path / "a.png"
        ).stdout
    )
    (face,) = details["faces"]
    assert (face["eye_state"], len(details["red_eyes"]), details["fix_status"]) == ("open", 2, "pending")
    with Image.open(tmp_path / "a.png") as drawing:
        assert drawing.size == pictures.PORTRAIT_SIZE_PX
        edge_colour = drawing.getpixel((int(face["x"] + face["w"] / 2), int(face["y"] + face["h"])))
    assert edge_colour == ImageColor.getrgb(STATE_COLOURS["open"])


def test_annotated_image_overwrites_only_previous_annotated_image(scanned_library, tmp_path):
    (tmp_path / "unindexed.jpg").write_bytes(b"user data")
    (tmp_path / "link.jpg").symlink_to(scanned_library.photo_directory / "open.jpg")
    with scanned_library.open_library() as library:
        details = get_photo_details(library, scanned_library.photo_directory / "blink.jpg")
        for target in (
            details.path,
            scanned_library.photo_directory / "empty.jpg",
            tmp_path / "unindexed.jpg",
            tmp_path / "link.jpg",
        ):
            original_bytes = target.read_bytes()
            with pytest.raises(AlbumdError, match="overwrites no photo"):
                write_annotated_image(library, details, target)
            assert target.read_bytes() == original_bytes
        write_annotated_image(library, details, tmp_path / "out.jpg")
        first_drawing = (tmp_path / "out.jpg").read_bytes()
        write_annotated_image(
            library, get_photo_details(library, scanned_library.photo_directory / "open.jpg"), tmp_path / "out.jpg"
        )
        assert (tmp_path / "out.jpg").read_bytes() != first_drawing


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("scan no-such-folder", 1, "no-such-folder does not exist"),
        ("show no-such.jpg", 1, "no-such.jpg does not exist"),
        ("list --json --csv", 2, "Choose one of --json and --csv"),
        ("list --closed", 2, "--closed-eyes"),
        ("fix", 2, "--pending"),
        ("fix a.jpg --at 1,nan", 2, "two numbers"),
        ("fix a.jpg --dry-run", 2, "--dry-run goes with --pending"),
        ("mark 1 shut", 2, "auto': 'shut' is not one of"),
        ("scan ''", 2, "An argument is empty"),
        ("undo ''", 2, "An argument is empty"),
        ("list tests", 1, "tests is not in the index"),
        ("show README.md", 1, "is not a photo"),
        ("mark 99999999999999999999 open", 2, "FACE_ID"),
    ],
)
def test_invalid_arguments_print_one_error_line(scanned_library, arguments, exit_code, message, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    result = scanned_library.run_command(*shlex.split(arguments), expected_exit_code=exit_code)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not result.stdout


@pytest.mark.parametrize("zone", ["CET-1CEST", "Europe/Nowhere", ":/etc/localtime"])
def test_status_accepts_any_tz_value(scanned_library, monkeypatch, zone):
    monkeypatch.setitem(scanned_library.environment, "TZ", zone)
    scanned_library.write_config('[fix]\nschedule = "0 3 * * *"')
    assert "T03:00:00" in json.loads(scanned_library.run_command("status", "--json").stdout)["next_fix"]


def test_closed_stdout_pipe_prints_no_error(scanned_library):
    command = [*ALBUMD_COMMAND, "sql", INFINITE_QUERY]
    with subprocess.Popen(
        command, env=scanned_library.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"1\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_sigint_interrupts_query_between_rows(scanned_library):
    command = [*ALBUMD_COMMAND, "sql", f"{INFINITE_QUERY} WHERE i < 3"]
    environment = scanned_library.environment | {"PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, preexec_fn=reset_sigint_handler, **pipes) as process:
        assert process.stdout.readline() == b"1\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (command, {"numpy", "cv2", "PIL", "ai_edge_litert", "starlette"})
        for command in ("list", "status", "sql VALUES(1)")
    ]
    + [("--help", {"sqlalchemy", "pydantic", "rich"})],
)
def test_quick_commands_do_not_import_heavy_modules(scanned_library, arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", "-m", "albumd", *arguments.split()]
    log = subprocess.run(
        command, env=scanned_library.environment, capture_output=True, text=True, errors="replace", check=True
    ).stderr
    imported_modules = set(re.findall(r"(?m)\| +(\w+)$", log))
    assert "typer" in imported_modules
    assert not imported_modules & forbidden_modules


def test_shell_completion_lists_matching_options(scanned_library):
    completion_variables = {"_ALBUMD_COMPLETE": "complete_bash", "COMP_WORDS": "albumd list --b", "COMP_CWORD": "2"}
    result = subprocess.run(
        ALBUMD_COMMAND,
        env=scanned_library.environment | completion_variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout.split() == ["--blinks", "--blurry", "--badly-exposed", "--best"]


@pytest.mark.parametrize("name", COMMAND_MODULES)
def test_examples_parse_and_options_are_documented(name):
    commands = get_command(build_app()).commands
    for example in import_module(f"albumd.cli.commands.{COMMAND_MODULES[name]}").EXAMPLES.strip().splitlines():
        _, command, *arguments = shlex.split(re.split(" [|<>] ", example)[0], comments=True)
        commands[command].make_context(command, arguments)
    documentation = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    for parameter in commands[name].params:
        option_names = [*parameter.opts, *parameter.secondary_opts]
        assert parameter.param_type_name == "argument" or any(option in documentation for option in option_names)
