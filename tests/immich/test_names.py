"""Import of Immich's names into the view `faces`."""

from albumd.library.queries.photo_list import PhotoQuery, list_photos
from tests.support.xmp_packets import build_date_property, build_mwg_regions, build_packet

FACE_BOX = (0.28, 0.22, 0.44, 0.42)


def add_named_photo(harness, name="Ada"):
    photo = harness.test_library.add_photo("a.jpg")
    harness.scan_photos()
    person = harness.server.add_person(name)
    harness.server.set_face(harness.get_asset("a.jpg"), person, FACE_BOX)
    return photo, person


def list_names(harness):
    return [row["person"] for row in harness.test_library.fetch_rows("SELECT person FROM faces")]


def sync_and_count_face_requests(harness, **options):
    harness.run_sync(**options)
    return list_names(harness), harness.server.requests.count(("GET", "/faces"))


def test_renames_and_merges_fetch_only_changed_assets(harness):
    photo, person = add_named_photo(harness, name=None)
    assert sync_and_count_face_requests(harness) == ([None], 0)
    person["name"] = "Ada"
    assert sync_and_count_face_requests(harness, is_dry_run=True) == ([None], 0)
    assert sync_and_count_face_requests(harness) == (["Ada"], 1)
    assert sync_and_count_face_requests(harness) == (["Ada"], 0)
    person["name"] = " Zoe\u0308\n"
    assert sync_and_count_face_requests(harness) == (["Zoë"], 0)
    harness.server.set_face(harness.get_asset("a.jpg"), harness.server.add_person("Merged"), FACE_BOX)
    assert sync_and_count_face_requests(harness) == (["Merged"], 1)
    with list_photos(harness.library, ["path"], PhotoQuery(person="merged")) as rows:
        assert list(rows) == [(str(photo),)]
    assert sync_and_count_face_requests(harness, is_removal=True) == ([None], 0)


def test_names_survive_tag_changes_and_moves_but_own_tags_take_precedence(harness):
    photo, _ = add_named_photo(harness)
    harness.run_sync()
    for tags, expected_name in (
        (build_date_property("2005-07-01T18:30:00"), "Ada"),
        (build_mwg_regions({"Own": FACE_BOX}), "Own"),
    ):
        sidecar = harness.test_library.add_photo("a.jpg.xmp", build_packet(tags))
        harness.scan_photos()
        assert list_names(harness) == [expected_name]
        assert sync_and_count_face_requests(harness) == ([expected_name], 0)
    sidecar.unlink()
    photo.rename(photo.with_name("moved.jpg"))
    harness.scan_photos()
    assert list_names(harness) == ["Ada"]


def test_boxes_of_edited_assets_and_distant_boxes_name_nobody(harness):
    _, person = add_named_photo(harness)
    asset = harness.get_asset("a.jpg")
    asset["isEdited"] = True
    assert sync_and_count_face_requests(harness) == ([None], 0)
    asset["isEdited"] = False
    harness.server.set_face(asset, person, (0, 0, 0.1, 0.1))
    assert sync_and_count_face_requests(harness) == ([None], 1)
