import pytest

from albumd.imaging.catalogue.file_names import is_screenshot_name, parse_file_name_date


@pytest.mark.parametrize(
    "name",
    [
        "IMG_20260802_141500.jpg",
        "20260802_141500(1).jpg",
        "IMG20260802141500.jpg",
        "PXL_20260802_141500123.MP.jpg",
        "2026-08-02 14.15.00.jpg",
        "photo_2026-08-02_14-15-00.jpg",
        "signal-2026-08-02-141500.jpeg",
        "WhatsApp Image 2026-08-02 at 14.15.00 (2).jpeg",
        "Screenshot_20260802-141500_Chrome.png",
        "Screenshot_2026-08-02-14-15-00-123_com.android.jpg",
        "Screenshot 2026-08-02 at 2.15.00\u202fPM.png",
        "Screenshot 2026-08-02 141500.png",
        "Bildschirmfoto 2026-08-02 um 14.15.00.png",
    ],
)
def test_generated_name_gives_date_and_time(name):
    assert parse_file_name_date(name) == "2026-08-02T14:15:00"


@pytest.mark.parametrize("name", ["IMG-20260802-WA0012.jpg", "2026-08-02 beach.jpg", "20260802_996100.jpg"])
def test_name_without_valid_time_gives_midnight(name):
    assert parse_file_name_date(name) == "2026-08-02T00:00:00"


@pytest.mark.parametrize(
    "name",
    [
        "IMG_2026.jpg",
        "DSC20261302.jpg",
        "20990802.jpg",
        "120260802.jpg",
        "2010110512_a3f9c27d1e.jpg",
        "9f3a20120304bc.jpg",
        "20120304-1b2c-4d5e-8f90-123456789abc.jpg",
    ],
)
def test_counter_or_hash_gives_no_date(name):
    assert parse_file_name_date(name) is None


def test_screenshot_names_are_recognised():
    names = ["Screen Shot 1.png", "Capture d’e\u0301cran.png", "IMG_1.png", "screen door.jpg"]
    assert list(map(is_screenshot_name, names)) == [True, True, False, False]
