"""Tests of the lists against results computed in Python from the `photos` view."""

import os
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.db.queries import review_lists
from albumd.db.queries.review_lists import LIST_NAMES, ListFilter
from albumd.review.culling import get_culling_view
from albumd.review.lists import (
    count_photos_between,
    filter_listed_photos,
    get_neighbours,
    get_page,
)
from albumd.review.overview import count_photos_by_list, list_directory_options
from benchmarks.large_index import create_large_library

MEMBERSHIP_PREDICATES = {
    "closed": lambda photo: photo.blink_count,
    "red": lambda photo: photo.red_count,
    "copies": lambda photo: photo.fixed_path,
    "failures": lambda photo: photo.status == "failed",
    "attention": lambda photo: photo.blink_count or photo.red_count or photo.status == "failed",
    "all": lambda photo: True,
}
OPTIONAL_DATES = st.none() | st.dates(date(2004, 1, 1), date(2026, 1, 1))


@pytest.fixture(scope="module")
def library():
    with create_large_library(600) as library:
        with library.db.begin_write() as connection:
            # Undated photos, photos with equal timestamps, and one failed photo.
            connection.exec_driver_sql("UPDATE contents SET taken_at = NULL WHERE id % 7 = 0")
            connection.exec_driver_sql("UPDATE contents SET taken_at = '2010-05-05T23:59:59+02:00' WHERE id % 7 = 1")
            connection.exec_driver_sql(
                "UPDATE files SET status = 'failed', content_id = NULL, picture_id = NULL"
                " WHERE id = (SELECT min(id) FROM photos WHERE fix_status = 'none')"
            )
        yield library


def list_expected_ids(library, list_filter):
    with library.db.begin_read() as connection:
        photos = connection.exec_driver_sql("SELECT * FROM photos").all()
    start_date, end_date = list_filter.start_date or date.min, list_filter.end_date or date.max
    if list_filter.start_date or list_filter.end_date:
        photos = [
            photo for photo in photos if photo.taken_at and str(start_date) <= photo.taken_at[:10] <= str(end_date)
        ]
    photos = [photo for photo in photos if photo.path_bytes.startswith((list_filter.directory or b"") + b"/")]
    photos.sort(key=lambda photo: (photo.taken_at or "", photo.id), reverse=True)
    return [photo.id for photo in photos if MEMBERSHIP_PREDICATES[list_filter.list_name](photo)]


def list_paginated_photos(library, list_filter, page_size):
    pages = [get_page(library, list_filter, page_size=page_size)]
    while pages[-1].next_cursor:
        pages.append(get_page(library, list_filter, pages[-1].next_cursor, page_size))
    return [photo for page in pages for photo in page.photos]


def get_directory(library, *parts):
    return os.fsencode(library.app_paths.data_directory.joinpath("photos", *parts))


@given(
    st.sampled_from(list(MEMBERSHIP_PREDICATES)),
    st.sampled_from([None, "2005", "2011", "20"]),
    OPTIONAL_DATES,
    OPTIONAL_DATES,
    st.integers(7, 60),
)
def test_pagination_returns_each_photo_once_newest_first(library, list_name, year, start_date, end_date, page_size):
    list_filter = ListFilter(list_name, year and get_directory(library, year), start_date, end_date)
    expected_ids = list_expected_ids(library, list_filter)
    assert [photo.id for photo in list_paginated_photos(library, list_filter, page_size)] == expected_ids
    assert list_name == "all" or count_photos_by_list(library, list_filter)[list_name] == len(expected_ids)


def test_date_filter_includes_both_end_dates(library):
    list_filter = ListFilter("all", None, date(2010, 5, 5), date(2010, 5, 5))
    assert (
        [photo.id for photo in list_paginated_photos(library, list_filter, 10)]
        == list_expected_ids(library, list_filter)
        != []
    )


def test_directory_options_expand_along_selected_directory(library):
    def list_depths(selected_directory):
        return [option.depth for option in list_directory_options(library, selected_directory)]

    assert list_depths(None) == [0, 1, 1, 1]
    assert list_depths(get_directory(library, "2011")) == [0, 1, 1, 2, 1]


def test_neighbours_match_list_order(library):
    photos = list_paginated_photos(library, ListFilter(), 48)
    ids = [None, *(photo.id for photo in photos), None]
    assert {photo.taken_at is None for photo in photos} == {True, False}
    assert [get_neighbours(library, ListFilter(), photo)[:2] for photo in photos] == list(
        zip(ids, ids[2:], strict=False)
    )


@pytest.mark.parametrize("list_name", LIST_NAMES)
def test_lookahead_size_does_not_change_results(library, monkeypatch, list_name):
    def get_results(lookahead_rows):
        monkeypatch.setattr(review_lists, "LOOKAHEAD_ROWS", lookahead_rows)
        list_filter = ListFilter(list_name)
        page = get_page(library, list_filter, page_size=20)
        listed_ids = [photo.id for photo in list_paginated_photos(library, list_filter, 20)]
        assert {photo.id for photo in filter_listed_photos(library, list_filter, range(700))} == set(listed_ids)
        return listed_ids, count_photos_between(library, list_filter, None, page.next_cursor) == len(page.photos)

    assert get_results(0) == get_results(50) == (get_results(1000)[0], True)


def test_next_burst_links_visit_each_card_including_undated_bursts(library):
    list_filter = ListFilter("bursts")
    cards = list_paginated_photos(library, list_filter, 48)
    assert {card.taken_at is None for card in cards} == {True, False}
    ids = [None, *(card.id for card in cards), None]
    views = [get_culling_view(library, card.id, list_filter) for card in cards]
    assert [(view.previous_id, view.next_id) for view in views] == list(zip(ids, ids[2:], strict=False))
