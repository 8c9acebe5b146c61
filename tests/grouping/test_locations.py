from albumd.db.queries.cities import insert_cities
from albumd.grouping.locations import find_city_and_country

EXPECTED_LOCATIONS = {
    (48.8584, 2.2945): ("Paris", "France"),
    (48.8049, 2.1204): ("Versailles", "France"),
    (40.758, -73.9855): ("New York City", "United States"),
    (40.7357, -74.1724): ("Newark", "United States"),
    (-33.8568, 151.2153): ("Sydney", "Australia"),
    (64.99, -16.7): (None, "Iceland"),
    (-16.8, -179.99): (None, "Fiji"),
    (30.0, -40.0): (None, None),
    (90.0, 0.0): (None, None),
}


def test_coordinates_resolve_to_enclosing_city(warm_library, warm_workers):
    with warm_library.library.db.begin_write() as connection:
        insert_cities(connection, warm_workers.submit("albumd.indexer.gazetteer_job:read_cities").result())
        assert {point: find_city_and_country(connection, point) for point in EXPECTED_LOCATIONS} == EXPECTED_LOCATIONS
