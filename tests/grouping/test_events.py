"""Event detection, titles and incremental updates."""

import random
from datetime import datetime, timedelta

import pytest

from albumd.db.queries.events import EventPhoto
from albumd.grouping.event_rules import build_location_title, format_date_range, is_descriptive_name, split_events
from albumd.grouping.events import refresh_events
from benchmarks.large_index import create_large_library
from tests.support.catalogue_photos import BERLIN, LISBON, PORTO, add_tagged_photo

LOCATION_NAMES = {BERLIN: ("Berlin", "Germany"), LISBON: ("Lisbon", "Portugal"), PORTO: ("Porto", "Portugal")}
CAMERA_ROLL_ID, NAMED_DIRECTORY_ID = 1, 2


def make_session(start_hours, coordinates=None, directory_id=CAMERA_ROLL_ID, photo_count=3):
    times = [datetime(2024, 7, 1, 10, index) + timedelta(hours=start_hours) for index in range(photo_count)]
    location = (*coordinates, *LOCATION_NAMES[coordinates]) if coordinates else (None,) * 4
    return [EventPhoto(0, time.isoformat(), True, directory_id, *location, None) for time in times]


def split_sessions(*sessions):
    photos = [photo for arguments in sessions for photo in make_session(*arguments)]
    return split_events(photos, lambda point, _: point == BERLIN, NAMED_DIRECTORY_ID.__eq__)


@pytest.mark.parametrize(
    ("sessions", "expected_sizes"),
    [
        pytest.param([(0,), (4,), (24,)], [6, 3], id="night splits"),
        pytest.param([(0, BERLIN), (24, BERLIN)], [3, 3], id="days at home"),
        pytest.param([(0, BERLIN), (4, LISBON), (44, PORTO), (48, BERLIN)], [3, 6, 3], id="trip"),
        pytest.param([(0, LISBON), (20,), (40, PORTO), (60,)], [9, 3], id="camera without GPS"),
        pytest.param([(0, LISBON), (10, BERLIN), (24, PORTO)], [3, 3, 3], id="return home"),
        pytest.param([(0, LISBON), (72, LISBON)], [3, 3], id="long gap"),
        pytest.param([(0, None, NAMED_DIRECTORY_ID), (24, None, NAMED_DIRECTORY_ID)], [6], id="named directory"),
        pytest.param([(hours, None, NAMED_DIRECTORY_ID) for hours in (0, 24, 2000)], [3, 3, 3], id="collection"),
        pytest.param([(24 * day, LISBON) for day in range(40)], [93, 27], id="season abroad"),
        pytest.param([(0, None, CAMERA_ROLL_ID, 2)], [], id="too few photos"),
    ],
)
def test_timeline_splits_into_expected_events(sessions, expected_sizes):
    assert list(map(len, split_sessions(*sessions))) == expected_sizes


def test_title_names_main_city_or_else_country():
    events = split_sessions((0, LISBON), (24, PORTO), (240, PORTO), (480,))
    expected_titles = ["Portugal, 1–2 July 2024", "Porto, 11 July 2024", "21 July 2024"]
    assert list(map(build_location_title, events)) == expected_titles
    assert format_date_range("2024-12-31", "2025-01-01") == "31 December 2024 – 1 January 2025"


def test_generated_directory_names_are_not_descriptive():
    names = ["100CANON", "2024-07-01", "Camera Roll", "Photos from 2024", "07 July", "2024 Italy", "婚礼"]
    assert list(filter(is_descriptive_name, names)) == ["2024 Italy", "婚礼"]


def test_event_keeps_its_id_through_rename_and_new_photos(warm_library):
    def get_events():
        warm_library.scan_photos()
        return [tuple(row.values()) for row in warm_library.fetch_rows("SELECT id, title, photo_count FROM events")]

    for minute in range(3):
        add_tagged_photo(warm_library, f"DCIM/{minute}.jpg", f"2024-12-31T23:0{minute}:00")
    add_tagged_photo(warm_library, "DCIM/Screenshot_20241231-230500.jpg")
    assert get_events() == [(1, "31 December 2024", 3)]

    directory = (warm_library.photo_directory / "DCIM").rename(warm_library.photo_directory / "New Year party")
    add_tagged_photo(warm_library, "New Year party/3.jpg", "2025-01-01T01:00:00")
    assert get_events() == [(1, "New Year party", 4)]

    for name in ("0.jpg", "1.jpg"):
        (directory / name).unlink()
    assert get_events() == []
    assert warm_library.fetch_rows("SELECT id FROM photos WHERE event_id IS NOT NULL") == []


def test_incremental_updates_match_full_recomputation():
    rng = random.Random(0)
    query = """SELECT photos.id, title, starts_at, ends_at, photo_count FROM photos
        LEFT JOIN events ON events.id = event_id ORDER BY 1"""

    def execute_and_refresh(statement, *parameters):
        with library.db.begin_write() as connection:
            connection.exec_driver_sql(statement, parameters)
        refresh_events(library.db)
        with library.db.begin_read() as connection:
            return connection.exec_driver_sql(query).all()

    with create_large_library(60) as library:
        for _ in range(120):
            time = datetime(2024, 12, 1) + timedelta(hours=rng.randrange(24 * 60), minutes=1)
            statement = "UPDATE files SET sidecar_taken_at = ? WHERE id = ?"
            actual_rows = execute_and_refresh(statement, time.isoformat(), rng.randint(1, 60))
        assert any(row.title for row in actual_rows)
        assert actual_rows == execute_and_refresh("INSERT INTO stale_event_years VALUES (2024), (2025)")
