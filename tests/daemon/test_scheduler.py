import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from albumd.daemon.scheduler import CronTrigger
from albumd.library.daemon_state import get_last_scheduled_fix_time, get_schedule_checkpoint, record_scheduled_fix
from tests.support import pictures
from tests.support.instrumented_library import make_distant_schedule

BERLIN_ZONE = ZoneInfo("Europe/Berlin")


@pytest.fixture(params=["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"])
def berlin_time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def list_fire_times(schedule, start, run_count):
    now = datetime.fromisoformat(start).astimezone(UTC)
    trigger, fire_times = CronTrigger(schedule, now), [None]
    for _ in range(run_count):
        fire_times.append(now := trigger.get_next_fire_time(fire_times[-1], now))
    return [f"{fire_time.astimezone(BERLIN_ZONE):%a %d %H:%M%z}" for fire_time in fire_times[1:]]


@pytest.mark.parametrize(
    ("schedule", "start", "expected"),
    [
        ("0 3 * * 0", "2025-06-02T00:00+02:00", ["Sun 08 03:00+0200", "Sun 15 03:00+0200"]),
        ("0 3 * * 7", "2025-06-02T00:00+02:00", ["Sun 08 03:00+0200"]),
        (
            "0 3 10 * 5",
            "2025-06-02T00:00+02:00",
            ["Fri 06 03:00+0200", "Tue 10 03:00+0200"],
        ),  # Either day field matches.
        ("30 2 * * *", "2025-10-26T00:00+02:00", ["Sun 26 02:30+0200", "Mon 27 02:30+0100"]),  # DST ends.
        ("30 2 * * *", "2025-10-26T02:10+01:00", ["Mon 27 02:30+0100"]),
        ("30 2 * * *", "2025-03-30T00:00+01:00", ["Sun 30 03:00+0200", "Mon 31 02:30+0200"]),  # DST starts.
        ("30 * * * *", "2025-10-26T02:00+02:00", ["Sun 26 02:30+0200", "Sun 26 02:30+0100", "Sun 26 03:30+0100"]),
        ("30 * * * *", "2025-03-30T01:00+01:00", ["Sun 30 01:30+0100", "Sun 30 03:30+0200"]),
    ],
)
def test_trigger_follows_cron_semantics(berlin_time_zone, schedule, start, expected):
    assert list_fire_times(schedule, start, len(expected)) == expected


def test_week_of_missed_runs_fires_once():
    now = datetime(2025, 6, 10, 12, tzinfo=UTC)
    trigger = CronTrigger("0 3 * * *", now - timedelta(days=7))
    missed_time = trigger.get_next_fire_time(None, now)
    assert missed_time < now < trigger.get_next_fire_time(missed_time, now)


def test_run_recorded_in_future_is_ignored(library):
    with library.open_library() as session:
        checkpoint = get_schedule_checkpoint(session)
        record_scheduled_fix(session, datetime.now(UTC) + timedelta(days=400))
        assert get_last_scheduled_fix_time(session) is None
        assert abs(get_schedule_checkpoint(session) - checkpoint) < timedelta(seconds=1)


def test_schedule_resumes_after_clock_is_set_back(library):
    library.write_config(f'[fix]\nschedule = "{make_distant_schedule()}"')
    library.advance_clock(400)
    daemon = library.start_daemon(library.photo_directory, "--verbose")
    daemon.wait_until(lambda: "Scheduled fix" in daemon.log)
    library.advance_clock(-400)

    def advance_day_and_check_run():
        time.sleep(1)
        library.advance_clock(1)
        return daemon.log.count("Scheduled fix") > 1

    daemon.wait_until(advance_day_and_check_run)  # Times out long before the clock has advanced 400 days.


def test_run_missed_while_stopped_fixes_new_photos_and_skips_backlog(library):
    library.write_config(f'[fix]\nschedule = "{make_distant_schedule()}"')
    library.add_photo("backlog.jpg", pictures.make_red_eye_portrait())
    library.scan_photos()
    library.add_photo("new.jpg", pictures.make_red_eye_portrait(eyes=(0,)))
    with library.open_library() as session:
        record_scheduled_fix(session, datetime.now(UTC) - timedelta(days=7))
    daemon = library.start_daemon()
    daemon.wait_until(lambda: "Scheduled fix: 1 fixed" in daemon.log)
    daemon.stop()
    assert [library.get_photo_row(name)["fix_status"] for name in ("backlog.jpg", "new.jpg")] == ["pending", "fixed"]
    assert sorted(path.name for path in library.photo_directory.iterdir()) == [
        "backlog.jpg",
        "new.fixed.jpg",
        "new.jpg",
    ]


def test_runs_missed_during_suspend_fire_once_on_resume(library):
    library.write_config(f'[fix]\nschedule = "{make_distant_schedule()}"')
    library.advance_clock(0)
    daemon = library.start_daemon(library.photo_directory, "--verbose")  # Also logs runs that fix nothing.
    for name, day_count in (("a.jpg", 3), ("b.jpg", 1)):
        library.add_photo(name, pictures.make_red_eye_portrait())
        daemon.wait_until(lambda name=name: (library.get_photo_row(name) or {}).get("fix_status") == "pending")
        run_count = daemon.log.count("Scheduled fix")
        library.advance_clock(day_count)
        daemon.wait_until(lambda previous_count=run_count: daemon.log.count("Scheduled fix") > previous_count)
    daemon.stop()
    assert daemon.log.count("Scheduled fix") == daemon.log.count("Scheduled fix: 1 fixed") == 2
