"""Stability of the stored refusal keys and of plan IDs."""

from dataclasses import replace
from pathlib import Path

import pytest

from albumd.corrections.details import HeadRegion, PhotoSourceDetail, SwapDetail, VideoSourceDetail
from albumd.corrections.plan import CorrectionSource, Donor, PhotoFile, Plan, Proposal, RequestLevel
from albumd.db.queries.copies import Correction
from albumd.db.queries.files import IndexedStat
from albumd.db.queries.videos import VideoFile
from albumd.findings import Box, Landmarks
from albumd.indexer.rotation import Rotation

BOX = Box(10.5, 20.0, 1e-7, 1 / 3)
FILE = PhotoFile(Path("/photos/it's é\udcff.jpg"), "f" * 32, "a" * 32)
DONOR = Donor(FILE, 7, Landmarks(*((i + 0.5, i / 3) for i in range(9))))
VIDEO = VideoFile(Path("/photos/a.MOV"), 123, 456)
SWAP = SwapDetail(0.0, (), HeadRegion(BOX, 0.0), (), (), 5.0, True)
SOURCE = CorrectionSource("donor", RequestLevel.SCHEDULE, DONOR, PhotoSourceDetail(True))
PROPOSAL = Proposal("closed_eyes", BOX, 1, (SOURCE,))
PLAN = Plan(FILE, (PROPOSAL,))


# The expected keys were computed by the release that wrote index format 2.
@pytest.mark.parametrize(
    ("kind", "method", "donor", "detail", "is_chosen", "expected_key"),
    [
        ("red_eye", "pupil", None, None, False, "62ac9c452e9a02a7cc404bb0429a0586"),
        ("closed_eyes", "motion", None, VideoSourceDetail(VIDEO, True), False, "e779a0f05cde555720270736e76ac5cc"),
        ("closed_eyes", "motion", None, VideoSourceDetail(VideoFile()), True, "93b38a955668d6414b919c09ad040875"),
        ("closed_eyes", "pca", None, None, False, "c8c01ad46248cec13252379ecb5ae88c"),
        ("closed_eyes", "pca", None, DONOR, False, "06605c7eeffd8733b73c695db1f8161b"),
        ("face", "donor", DONOR, SWAP, False, "bc765bf10bb8c3f88a26e3476b4a47ec"),
    ],
)
def test_refusal_key_equals_released_key(kind, method, donor, detail, is_chosen, expected_key):
    source = CorrectionSource(method, RequestLevel.SCHEDULE, donor, detail, is_chosen)
    assert Proposal(kind, BOX, 1, ()).compute_refusal_key(source) == expected_key


@pytest.mark.parametrize(
    ("is_chosen", "released_key"),
    [(False, "0173d4f244375a89f3934d3409969799"), (True, "70f30d4b2defaa958428262f61f87719")],
)
def test_released_refusal_of_borrowed_eyes_no_longer_matches(is_chosen, released_key):
    assert PROPOSAL.compute_refusal_key(replace(SOURCE, is_chosen=is_chosen)) != released_key


def test_plan_id_is_stable():
    assert PLAN.id == "5d25fe74fe6c87f4721dcb1911c7c094"


def test_each_changed_input_changes_plan_id():
    sources = [replace(SOURCE, detail=detail) for detail in (None, SWAP, DONOR, VideoSourceDetail(VIDEO))]
    plans = [
        PLAN,
        replace(PLAN, original=replace(FILE, path=Path("/photos/b.jpg"))),
        replace(PLAN, copy=FILE),
        replace(PLAN, dropped_corrections=(Correction("red_eye", "pupil", BOX),)),
        replace(PLAN, sidecars=(IndexedStat(b"/photos/\xff.xmp", 1, 2),)),
        replace(PLAN, rotation=Rotation(4, 3, 1, 6)),
        *(Plan(FILE, (replace(PROPOSAL, sources=(source,)),)) for source in sources),
    ]
    assert len({plan.id for plan in plans}) == len(plans)
