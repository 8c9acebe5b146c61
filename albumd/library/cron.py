"""Evaluation of cron expressions in local time."""

from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim


def get_next_cron_time(schedule: str, start_time: datetime) -> datetime | None:
    """Return the first local time after `start_time` that matches `schedule`, or None if `schedule` is empty.

    A fixed hour matches exactly once on the day of a daylight saving transition.
    """
    if not schedule:
        return None
    times = CronSim(schedule, start_time.astimezone(LocalTimezone()))
    # In the repeated hour, a later wall-clock time may be an earlier instant.
    return next((time for time in times if time.timestamp() > start_time.timestamp()), None)


class LocalTimezone(tzinfo):
    """The C library's time zone, which cron also uses. It may have no IANA name: a NAS may set TZ=CET-1CEST."""

    def utcoffset(self, time: datetime | None) -> timedelta:
        """Return the offset from UTC at the wall-clock `time`."""
        assert time
        wall_time = time.replace(microsecond=0, tzinfo=None)
        return timedelta(seconds=wall_time.replace(tzinfo=UTC).timestamp() - wall_time.timestamp())

    def fromutc(self, time: datetime) -> datetime:
        """Convert `time`, whose fields are in UTC, to local time."""
        return datetime.fromtimestamp(time.replace(tzinfo=UTC).timestamp()).replace(tzinfo=self)

    def dst(self, time: datetime | None) -> None:
        """Return None, since the daylight saving offset is unknown."""

    def tzname(self, time: datetime | None) -> None:
        """Return None, since the zone's name is unknown."""
