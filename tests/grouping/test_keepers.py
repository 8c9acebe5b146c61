import pytest
from hypothesis import given
from hypothesis import strategies as st

from albumd.db.queries.keepers import BurstFile
from albumd.findings import RetakeCheck
from albumd.grouping.keepers import MAX_KEEPER_CANDIDATES, BurstShot, plan_keepers

ORDINARY_FILE = BurstFile(**dict.fromkeys(BurstFile._fields))._replace(
    is_reference_version=True,
    path="/photos/a.jpg",
    kind="photo",
    taken_at="2024-01-01T12:00:00",
    camera="Phone",
    pixel_count=12_000_000,
    size_bytes=3_000_000,
    has_motion=False,
    is_catalogued=True,
    annotations=frozenset(),
)
RAW_VERSION = {"path": "/photos/a.dng", "is_reference_version": False}


def make_shot(shot_id, *versions):
    """Return a shot with one file for each of `versions`, which are overrides of `ORDINARY_FILE`."""
    return BurstShot([ORDINARY_FILE._replace(shot_id=shot_id, picture_id=shot_id, **item) for item in versions or [{}]])


def is_spare(versions, keeper_versions):
    shots = [make_shot(1, *keeper_versions), make_shot(2, *versions)]
    return plan_keepers(shots, {(2, 1): RetakeCheck("retake")}).keeper_ids[2] == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"choice": "pick"},
        {"rating": 1},
        {"colour_label": "Red"},
        {"path": "/photos/a-edited.jpg"},
        {"software": "Adobe Photoshop 26.0"},
        {"annotations": frozenset({"Birthday"})},
        {"pixel_count": 13_000_000},
        {"size_bytes": 7_000_000},
        {"has_motion": True},
        {"kind": "document"},
        {"kind": None},
        {"sequence_kind": "bracket"},
        {"is_catalogued": False},
        RAW_VERSION,
    ],
    ids=str,
)
def test_property_of_any_version_protects_a_proven_retake(overrides):
    assert is_spare([{}, {}], [{}]) and not is_spare([{}, overrides], [{}])


@pytest.mark.parametrize(
    "overrides", [{"camera": None}, {"taken_at": None}, {"choice": "reject"}, {"rating": -1}], ids=str
)
def test_stripped_or_rejected_file_is_no_keeper(overrides):
    assert not is_spare([{}], [overrides])


def test_raw_shot_is_spare_only_for_a_keeper_whose_raw_file_stays():
    assert is_spare([{}, RAW_VERSION], [{}, RAW_VERSION])
    assert not is_spare([{}, RAW_VERSION], [{}, RAW_VERSION | {"choice": "reject"}])


@given(st.lists(st.integers(0, 6), min_size=2, max_size=40))
def test_checks_are_linear_and_each_spare_shot_matches_a_keeper(scenes):
    shots, checks = [make_shot(index) for index in range(len(scenes))], {}
    while (plan := plan_keepers(shots, checks)).missing_checks:
        checks |= {
            (a, b): RetakeCheck("retake" if scenes[a] == scenes[b] else "content") for a, b in plan.missing_checks
        }
    assert len(checks) <= MAX_KEEPER_CANDIDATES * len(scenes)
    for shot_id, keeper_id in plan.keeper_ids.items():
        assert keeper_id is None or (scenes[keeper_id] == scenes[shot_id] and plan.keeper_ids[keeper_id] is None)
    assert [plan.keeper_ids[index] for index in range(1, len(scenes)) if scenes[index] == scenes[0]] == [0] * (
        scenes.count(scenes[0]) - 1
    )
