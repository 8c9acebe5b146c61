"""Selection of a keeper for each spare shot, from the stored retake checks. A shot without a proof is a keeper."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from albumd.db.database import Connection
from albumd.db.queries import keepers
from albumd.db.queries.keepers import BurstFile, PicturePair
from albumd.findings import RetakeCheck
from albumd.grouping.version_names import VersionName
from albumd.imaging.formats import is_raw_name

# A shot is compared with at most this many keepers, so the number of checks is linear in the size of a burst.
MAX_KEEPER_CANDIDATES = 3
# A shot whose pixel count or file size exceeds its keeper's by these factors is a better file.
MAX_PIXEL_COUNT_RATIO, MAX_FILE_SIZE_RATIO = 1.02, 2.0

_EDITOR_PATTERN = re.compile(
    "photoshop|lightroom|gimp|darktable|rawtherapee|capture one|affinity|pixelmator|luminar|dxo|snapseed|vsco",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class BurstShot:
    """The files of one shot in a burst."""

    files: Sequence[BurstFile]

    @cached_property
    def reference(self) -> BurstFile:
        """A file of the version whose pixels are compared."""
        return max(self.files, key=lambda file: file.is_reference_version)

    @cached_property
    def rating(self) -> int:
        """The most stars that the user gave to any version, -1 if another program rejects it, or 0."""
        return max((file.rating for file in self.files if file.rating), default=0)

    @cached_property
    def is_edited(self) -> bool:
        """Whether the user has edited any version."""
        return any(
            file.is_edited or VersionName.from_path(file.path).is_edit or _EDITOR_PATTERN.search(file.software or "")
            for file in self.files
        )

    @cached_property
    def is_comparable(self) -> bool:
        """Whether the shot is an ordinary, fully indexed photo. No other shot is spare or a spare shot's keeper."""
        return self.reference.choice != "reject" and all(
            file.kind == "photo" and file.sequence_kind is None and file.is_catalogued for file in self.files
        )

    @cached_property
    def is_protected(self) -> bool:
        """Whether the user has picked, rated, labelled or edited the shot."""
        return (
            self.rating > 0 or self.is_edited or any(file.choice == "pick" or file.colour_label for file in self.files)
        )

    def has_better_file_than(self, keeper: BurstShot) -> bool:
        """Return whether a file of this shot has something that no remaining file of `keeper` has."""
        keeper_files = [file for file in keeper.files if file.choice != "reject"]
        return not all(any(_is_replaceable(file, keeper_file) for keeper_file in keeper_files) for file in self.files)


class KeeperPlan(NamedTuple):
    """The keepers of a burst according to the checks so far."""

    keeper_ids: dict[int, int | None]
    """By shot ID: the picture ID of its keeper, or None if the shot is not proven to be spare."""
    missing_checks: list[PicturePair]
    """The checks to run next. Their results may call for further checks."""


def load_burst_shots(connection: Connection, burst_id: int) -> dict[int, BurstShot]:
    """Return the shots of `burst_id` by shot ID, in the order of their stored ranks."""
    files_by_shot = defaultdict(list)
    for file in sorted(keepers.list_burst_files(connection, burst_id), key=lambda file: file.burst_rank or 0):
        files_by_shot[file.shot_id].append(file)
    return {shot_id: BurstShot(files) for shot_id, files in files_by_shot.items()}


def plan_keepers(shots: Iterable[BurstShot], checks: Mapping[PicturePair, RetakeCheck]) -> KeeperPlan:
    """Assign each of `shots`, which are in rank order, to a higher-ranked keeper of which it is a proven retake."""
    plan = KeeperPlan({}, [])
    candidates: list[BurstShot] = []
    for shot in shots:
        own_id = shot.reference.picture_id
        plan.keeper_ids[shot.reference.shot_id] = None
        if not shot.is_comparable:
            continue
        eligible_keepers = (
            [] if shot.is_protected else [item for item in candidates if not shot.has_better_file_than(item)]
        )
        pairs = [(own_id, keeper.reference.picture_id) for keeper in _sort_candidates(shot, eligible_keepers)]
        if proof := next((pair for pair in pairs if pair in checks and checks[pair].verdict == "retake"), None):
            plan.keeper_ids[shot.reference.shot_id] = proof[1]
        elif missing_pair := next((pair for pair in pairs[:MAX_KEEPER_CANDIDATES] if pair not in checks), None):
            # The shot may still turn out to be spare, so it is no candidate yet.
            plan.missing_checks.append(missing_pair)
        elif shot.rating >= 0:
            candidates.append(shot)
    return plan


def _sort_candidates(shot: BurstShot, candidates: Sequence[BurstShot]) -> list[BurstShot]:
    """Return the best of `candidates`, followed by the others in order of their time gap to `shot`."""

    def compute_gap_seconds(other: BurstShot) -> float:
        time, other_time = shot.reference.capture_time, other.reference.capture_time
        return abs(time - other_time).total_seconds() if time and other_time else 0

    return [*candidates[:1], *sorted(candidates[1:], key=compute_gap_seconds)]


def _is_replaceable(file: BurstFile, keeper_file: BurstFile) -> bool:
    return (
        file.pixel_count <= MAX_PIXEL_COUNT_RATIO * keeper_file.pixel_count
        and file.size_bytes <= MAX_FILE_SIZE_RATIO * keeper_file.size_bytes
        and is_raw_name(file.path) <= is_raw_name(keeper_file.path)
        and bool(file.camera) <= bool(keeper_file.camera)
        and bool(file.taken_at) <= bool(keeper_file.taken_at)
        and file.has_motion <= keeper_file.has_motion
        and file.annotations <= keeper_file.annotations
    )
