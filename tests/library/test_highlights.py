"""Highlights of a scanned library."""

import json

import numpy as np

from albumd.db.queries.decisions import Decision, record_decisions
from albumd.library.choices import set_choice
from albumd.library.queries.photo_list import PhotoQuery, list_highlights
from tests.support import pictures
from tests.support.catalogue_photos import add_tagged_photo, build_exif

EVENT_SIZES = (3, 3, 4, 3, 24, 3, 9, 3, 5, 3, 3, 6)


def list_top(library, highlight_count, **filters):
    with list_highlights(
        library.library, ["path", "event_id", "burst_id"], PhotoQuery(top=highlight_count, **filters)
    ) as rows:
        return list(rows)


def add_year(library):
    for month, size in enumerate(EVENT_SIZES, 1):
        day = f"2026-{month:02}-10"
        for index in range(size):
            add_tagged_photo(library, f"{month}/view-{index}.jpg", f"{day}T{10 + index // 6}:{index % 6}0:00")
        lens_cap = np.full((72, 96, 3), month, np.uint8)
        library.add_photo(f"{month}/junk-cap.jpg", lens_cap, exif=build_exif(f"{day}T09:50:00"))
        blurred = pictures.make_faceless_image(month)
        library.add_photo(f"{month}/junk-blur.jpg", blurred, exif=build_exif(f"{day}T09:55:00"))
        add_tagged_photo(library, f"{month}/Screenshot_junk.jpg", f"{day}T09:58:00")
    for second, portrait in enumerate(
        (pictures.make_blink_portrait(), pictures.make_portrait(), pictures.make_portrait())
    ):
        exif = build_exif(f"2026-05-10T15:00:0{second}")
        library.add_photo(f"5/retake-{second}.jpg", np.roll(portrait, 4 * second, axis=1), exif=exif)
    library.scan_photos()


def test_top_30_of_an_uneven_year_cover_every_event_without_junk_or_repeats(warm_library):
    add_year(warm_library)
    rows = list_top(warm_library, 30, since="2026", until="2026")
    paths, event_ids = [row[0] for row in rows], [row[1] for row in rows]
    assert len(rows) == 30
    assert len(set(event_ids)) == len(EVENT_SIZES)
    assert not [path for path in paths if "junk" in path]
    assert [path[-12:] for path in paths if "retake" in path] in (["retake-1.jpg"], ["retake-2.jpg"])
    assert 3 <= sum("/5/" in path for path in paths) <= 8

    listed = json.loads(warm_library.run_command("list", "--top", 30, "--json").stdout)
    assert [photo["path"] for photo in listed] == paths
    assert [photo["taken_at"] for photo in listed] == sorted(photo["taken_at"] for photo in listed)
    assert all(photo["highlight_reason"].endswith(".") for photo in listed)


def test_stars_picks_rejects_pins_and_drops_override_the_score(warm_library):
    ratings = {"plain": None, "starred": 5, "picked": None, "rejected": 5, "pinned": None, "dropped": 4}
    paths = {
        name: add_tagged_photo(warm_library, f"{name}.jpg", f"2026-01-01T1{index}:00:00", rating=rating)
        for index, (name, rating) in enumerate(ratings.items())
    }
    warm_library.scan_photos()
    set_choice(warm_library.library, [paths["picked"]], "pick")
    set_choice(warm_library.library, [paths["rejected"]], "reject")
    scores = {name: warm_library.get_photo_row(path)["highlight_score"] for name, path in paths.items()}
    assert (
        1 >= scores["starred"] > scores["dropped"] > scores["picked"] > 0.7 > scores["plain"] > scores["rejected"] == 0
    )

    with warm_library.library.db.begin_write() as connection:
        for name, value in (("pinned", "pin"), ("dropped", "drop")):
            picture_id = warm_library.get_photo_row(paths[name])["picture_id"]
            record_decisions(connection, [Decision(picture_id, "highlight", value=value)])
    rows = list_top(warm_library, 3)
    assert [row[0] for row in rows] == [str(paths[name]) for name in ("starred", "picked", "pinned")]
    assert "you gave it 5 stars" in rows[0][-1] and rows[2][-1] == "You pinned it."
