"""Queries on the gazetteer, which is loaded when the first photo with coordinates is indexed."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from albumd.db.database import get_raw_connection
from albumd.db.schema import cities


class City(NamedTuple):
    """A populated place. `region` is the code of its state or province within `country`."""

    latitude: float
    longitude: float
    name: str
    region: str
    country: str
    population: int


def has_cities(connection: Connection) -> bool:
    """Return whether the gazetteer is loaded."""
    return bool(connection.scalar(select(exists().select_from(cities))))


def insert_cities(connection: Connection, records: Iterable[City]) -> None:
    """Insert `records`, skipping any whose coordinates are already present."""
    statement = f"INSERT OR IGNORE INTO cities ({', '.join(City._fields)}) VALUES (?, ?, ?, ?, ?, ?)"
    get_raw_connection(connection).executemany(statement, records)


def list_cities_in_box(
    connection: Connection, centre: tuple[float, float], latitude_margin: float, longitude_margin: float
) -> list[City]:
    """Return the cities within the margins of `centre`, in degrees. The box may cross the antimeridian."""
    rows = get_raw_connection(connection).execute(
        f"""SELECT {", ".join(City._fields)} FROM cities
        WHERE latitude BETWEEN ?1 - ?3 AND ?1 + ?3 AND abs(longitude - ?2) NOT BETWEEN ?4 AND 360 - ?4""",
        (*centre, latitude_margin, longitude_margin),
    )
    return list(map(City._make, rows))
