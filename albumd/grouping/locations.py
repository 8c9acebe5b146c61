"""Distances between coordinates, and offline reverse geocoding."""

import math

from albumd.db.database import Connection
from albumd.db.queries.cities import City, list_cities_in_box

Coordinates = tuple[float, float]
"""Latitude and longitude in degrees."""

EARTH_RADIUS_KM = 6371.0
# Beyond the first distance, the nearest city gives only the country. Beyond the second, it gives nothing.
MAX_CITY_DISTANCE_KM, MAX_COUNTRY_DISTANCE_KM = 30.0, 200.0
# A city is modelled as a disc with this population density, so that its districts are named after it.
INHABITANTS_PER_SQUARE_KM = 6000


def compute_distance_km(first: Coordinates, second: Coordinates) -> float:
    """Return the great-circle distance between `first` and `second`."""
    latitude, longitude, other_latitude, other_longitude = map(math.radians, (*first, *second))
    longitude_term = math.cos(latitude) * math.cos(other_latitude) * math.sin((other_longitude - longitude) / 2) ** 2
    haversine = math.sin((other_latitude - latitude) / 2) ** 2 + longitude_term
    return 2 * EARTH_RADIUS_KM * math.asin(min(1, math.sqrt(haversine)))


def find_city_and_country(connection: Connection, point: Coordinates) -> tuple[str | None, str | None]:
    """Return the names of the city and the country at `point`, each None if no city is near enough."""
    if not (distances := _find_cities(connection, point, MAX_CITY_DISTANCE_KM)):
        distances = _find_cities(connection, point, MAX_COUNTRY_DISTANCE_KM)
        return None, min(distances, key=distances.__getitem__).country if distances else None
    nearest_city = min(distances, key=distances.__getitem__)
    enclosing_cities = [
        city
        for city, distance_km in distances.items()
        if (city.country, city.region) == (nearest_city.country, nearest_city.region)
        and math.pi * distance_km**2 * INHABITANTS_PER_SQUARE_KM <= city.population
    ]
    return max(enclosing_cities, key=lambda city: city.population, default=nearest_city).name, nearest_city.country


def _find_cities(connection: Connection, point: Coordinates, radius_km: float) -> dict[City, float]:
    """Return the distance in kilometres of each city within `radius_km` of `point`."""
    margin = math.degrees(radius_km / EARTH_RADIUS_KM)
    cities = list_cities_in_box(connection, point, margin, margin / math.cos(math.radians(point[0])))
    distances = {city: compute_distance_km(point, (city.latitude, city.longitude)) for city in cities}
    return {city: distance_km for city, distance_km in distances.items() if distance_km <= radius_km}
