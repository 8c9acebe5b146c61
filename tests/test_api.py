"""The Python API, and the search and filters that it shares with the commands."""

import json
import re
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import albumd
from albumd.cli.filter_options import FLAG_HELP
from albumd.db.queries.photo_list import FILTER_CONDITIONS
from tests.support import pictures
from tests.support.catalogue_photos import BERLIN, LISBON, add_tagged_photo
from tests.support.harness import TestLibrary
from tests.support.xmp_packets import build_mwg_regions, build_packet


@pytest.fixture(scope="module")
def tagged_library(tmp_path_factory, warm_workers):
    with TestLibrary(tmp_path_factory.mktemp("ancestor")) as tagged_library, tagged_library.open_library() as session:
        for name, taken_at, coordinates, tags in (
            ("a.jpg", "2024-07-01T10:00:00", LISBON, {"keywords": ["Beach", "Dog"], "rating": 5}),
            ("b.jpg", "2024-07-01T11:00:00", LISBON, {"caption": "Children at the café", "rating": 2}),
            ("c.jpg", "2024-07-01T23:59:59", LISBON, {"keywords": ["海滩日落", "Cathedral"]}),
            ("beach/d.jpg", "2023-12-31T12:00:00", BERLIN, {"caption": "Große Straße in Łódź", "keywords": ["cat"]}),
        ):
            add_tagged_photo(tagged_library, name, taken_at, coordinates, **tags)
        regions = build_packet(build_mwg_regions({"Zoë": (0.28, 0.22, 0.44, 0.42)}))
        tagged_library.add_photo("red.jpg", pictures.make_red_eye_portrait(), xmp=regions)
        tagged_library.api = albumd.PhotoLibrary(replace(session, workers=warm_workers))
        tagged_library.api.scan(tagged_library.photo_directory)
        yield tagged_library


@pytest.fixture(scope="module")
def library(tagged_library):
    return tagged_library.api


def get_stems(photos):
    return [photo.path.stem for photo in photos]


@pytest.mark.parametrize(
    ("text", "expected_stems"),
    [
        ("the one at the beach", ["a", "d"]),
        ("BEACHES, dogs", ["a"]),
        ("cafe portugal", ["b"]),
        ("grosse strasse lodz", ["d"]),
        ("zoe's", ["red"]),
        ("berlin", ["d"]),
        ("日落", ["c"]),
        ("美丽的海滩", ["c"]),
        ("cat", ["d"]),
        ("cathe", ["c"]),
        ("dog unicorn", ["a"]),
        ("red.jpg", ["red"]),
        ("ancestor", []),
    ],
)
def test_search_ranks_matching_photos(library, text, expected_stems):
    assert get_stems(library.search(text)) == expected_stems


@given(st.text() | st.text('"*^():+-{} ANDORNEdog\0\udc80'))
@example("caption: NEAR(dog")
def test_any_text_is_a_valid_query(library, text):
    assert len(library.search(text, limit=2)) <= 2


@pytest.mark.parametrize(
    ("filters", "expected_stems"),
    [
        ({"since": 2024}, ["a", "b", "c"]),
        ({"until": "2023-12"}, ["d"]),
        ({"since": "2024-07-01", "until": date(2024, 7, 1)}, ["a", "b", "c"]),
        ({"min_rating": 2}, ["a", "b"]),
        ({"red_eyes": True, "person": "zoë", "blurry": False}, ["red"]),
    ],
)
def test_filters_apply_to_list_and_search(library, filters, expected_stems):
    assert get_stems(library.list_photos(**filters)) == expected_stems
    assert sorted(get_stems(library.search("jpg", **filters))) == expected_stems


@pytest.mark.parametrize(
    "filters",
    [{"since": "2024-13"}, {"until": "24"}, {"since": 2025, "until": 2024}, {"min_rating": 6}, {"event": 10**30}],
)
def test_invalid_filter_value_raises(library, filters):
    with pytest.raises(albumd.AlbumdError):
        library.list_photos(**filters)


def test_filter_names_match_the_command_line(library):
    assert FLAG_HELP.keys() == FILTER_CONDITIONS.keys() <= albumd.Filters.__optional_keys__
    with pytest.raises(TypeError, match="red_eye"):
        library.list_photos(red_eye=True)


def test_photo_has_tags_and_event(library):
    (event,) = library.list_events()
    photo, *others = library.list_photos(event=event.id)
    assert (event.title, event.cover_photo_id, len(others)) == ("Lisbon, 1 July 2024", photo.id, 2)
    assert (photo.keywords, photo.taken_local, photo.faces) == (("Beach", "Dog"), datetime(2024, 7, 1, 10), ())


def test_fix_and_pick_update_the_photo(library):
    (photo,) = library.list_photos(red_eyes=True)
    (outcome,) = library.fix(photo).outcomes
    library.pick(photo)
    updated_photo = library.get_photo(outcome.copy_path)
    assert (updated_photo.path, updated_photo.fixed_path, updated_photo.choice) == (
        photo.path,
        outcome.copy_path,
        "pick",
    )
    library.undo(photo)
    library.clear_choice(photo)
    assert (library.get_photo(photo).choice, outcome.copy_path.exists()) == (None, False)


def test_analysis_without_index_matches_indexed_face(library):
    (photo,) = library.list_photos(red_eyes=True)
    analysis = albumd.analyse_file(photo)
    assert [face.box.x for face in analysis.faces] == pytest.approx([face.x for face in photo.faces], abs=1)
    assert (len(analysis.red_eyes), photo.faces[0].person) == (2, "Zoë")


def test_commands_print_ranked_paths_and_events(tagged_library):
    result = tagged_library.run_command("search", "beach", "--since", "2023", "--limit", "1")
    assert result.stdout == f"{tagged_library.photo_directory / 'a.jpg'}\n"
    assert "--limit" in result.stderr
    (event,) = json.loads(tagged_library.run_command("events", "--json").stdout)
    result = tagged_library.run_command("list", "--event", event["id"], "--min-rating", "3", "--json")
    assert [Path(row["path"]).name for row in json.loads(result.stdout)] == ["a.jpg"]


def test_documented_notebook_runs(tagged_library, monkeypatch):
    monkeypatch.setenv("ALBUMD_HOME", str(tagged_library.home_directory))
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text()
    namespace = {}
    for cell in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(cell, namespace)
    assert namespace["by_year"].to_dict() == {(2023, "Germany"): 1, (2024, "Portugal"): 3}
    assert namespace["keywords"]["photo_count"].sum() == 5
