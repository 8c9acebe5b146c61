"""User decisions. Each refers to a picture and a position in it, never to a file or a face id.

Every change is also appended to the journal, so that decisions survive the loss of the index.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, func, insert, select
from sqlalchemy.dialects.sqlite import insert as upsert

from albumd.db import journal
from albumd.db.database import get_raw_connection
from albumd.db.decision_schema import DecisionKind
from albumd.db.queries.app_state import get_app_state, set_app_state
from albumd.db.queries.versions import MAX_DOWNSCALED_WIDTH_RATIO, get_shot_versions
from albumd.db.schema import contents, decisions, picture_keys, pictures
from albumd.db.serialisation import compute_content_hash
from albumd.findings import Box

log = logging.getLogger(__name__)


class Decision(NamedTuple):
    """One user decision. `x`, `y` and `r` are in pixels; `decision_schema` documents each kind."""

    picture_id: int | None
    kind: DecisionKind
    x: float | None = None
    y: float | None = None
    r: float | None = None
    value: str | None = None

    def is_inside(self, box: Box) -> bool:
        """Return whether the decision has a position inside `box`."""
        return self.x is not None and self.y is not None and box.contains_point(self.x, self.y)


class DonorReference(NamedTuple):
    """A donor face, identified by picture hash and position because a rebuild reassigns ids."""

    picture_hash: str
    x: float
    y: float

    @classmethod
    def from_string(cls, value: str | None) -> DonorReference | None:
        """Parse a decision's `value`. Return None if it has no coordinates."""
        picture_hash, *coordinates = (value or "").split(" ")
        return cls(picture_hash, *map(float, coordinates)) if coordinates else None

    def __str__(self) -> str:
        return f"{self.picture_hash} {self.x:.0f} {self.y:.0f}"


# These kinds apply to all versions of a shot. A deleted copy or an accepted plan applies to one file only.
_SHARED_KINDS: tuple[DecisionKind, ...] = (
    "mark", "click", "not_red", "no_copy", "declined", "reviewed", "choice", "eyes_from", "face_from", "burst",
)  # fmt: skip
# Two decisions without a radius have the same position if within this fraction of the picture's long side.
_MAX_DISTANCE_FRACTION = 0.01

_COLUMNS = decisions.c[Decision._fields]
_SELECT_BY_PICTURE = (
    select(*_COLUMNS).where(decisions.c.picture_id.is_not_distinct_from(bindparam("id"))).order_by(decisions.c.id)
)


def list_decisions(connection: Connection, picture_id: int | None, *kinds: DecisionKind) -> list[Decision]:
    """Return the decisions on `picture_id`, oldest first, restricted to `kinds` if any are given."""
    rows = connection.execute(_SELECT_BY_PICTURE, {"id": picture_id})
    return [Decision(**row._asdict()) for row in rows if row.kind in kinds or not kinds]


def list_decisions_by_kind(connection: Connection, kind: DecisionKind) -> list[Decision]:
    """Return the decisions of `kind` on all pictures."""
    return [Decision(**row._asdict()) for row in connection.execute(select(*_COLUMNS).where(decisions.c.kind == kind))]


def list_decisions_by_donor(connection: Connection, picture_hash: str) -> list[Decision]:
    """Return the decisions that select the picture with `picture_hash` as a donor."""
    conditions = decisions.c.kind.in_(("eyes_from", "face_from")), decisions.c.value.startswith(f"{picture_hash} ")
    return [Decision(**row._asdict()) for row in connection.execute(select(*_COLUMNS).where(*conditions))]


def has_decision(connection: Connection, decision: Decision) -> bool:
    """Return whether `decision` is active."""
    return connection.execute(select(decisions.c.id).where(_build_match_condition(decision))).first() is not None


def count_decisions_by_kind(connection: Connection) -> Counter[DecisionKind]:
    """Return the number of active decisions of each kind."""
    return Counter(connection.scalars(select(decisions.c.kind)))


def record_decisions(
    connection: Connection, to_add: Iterable[Decision] = (), to_remove: Iterable[Decision] = ()
) -> list[Decision]:
    """Add and remove decisions, idempotently. Every user change to decisions goes through this function.

    Returns `to_remove` and `to_add`, with their counterparts in the other versions of each shot.
    """
    synchronise_journal(connection)
    to_add = list(to_add)
    states = {
        counterpart: is_active
        for is_active, group in ((False, to_remove), (True, to_add))
        for decision in group
        for counterpart in (decision, *_find_counterparts(connection, decision, to_add))
    }
    _apply_changes(connection, states.items())
    return list(states)


def propagate_decisions(
    connection: Connection, picture_ids: Collection[int], is_better_file: Callable[[int, int], bool]
) -> None:
    """Copy shared decisions between the versions in `picture_ids`, except where a version has a conflicting one.

    A reject is not copied if `is_better_file(target_id, source_id)`, because the user has not seen the target.
    """
    for picture_id in picture_ids:
        new_decisions = [
            counterpart
            for decision in list_decisions(connection, picture_id, *_SHARED_KINDS)
            for counterpart in _find_counterparts(connection, decision, ())
            if not (decision.value == "reject" and is_better_file(counterpart.picture_id or picture_id, picture_id))
            if not any(
                _is_near(connection, existing, counterpart)
                for existing in list_decisions(connection, counterpart.picture_id, counterpart.kind)
            )
        ]
        if new_decisions:
            synchronise_journal(connection)
            _apply_changes(connection, ((decision, True) for decision in new_decisions))


def remove_propagated_decisions(connection: Connection, picture_id: int, former_version_ids: Collection[int]) -> None:
    """Remove the decisions that `picture_id` received from `former_version_ids`, which are now another shot.

    A decision is inserted before its counterparts, so the row order identifies the version that the user decided on.
    The reference version loses only a reject, since that is the only decision that puts a photo at risk.
    """
    query = select(decisions.c.id, *_COLUMNS).where(decisions.c.picture_id.in_([picture_id, *former_version_ids]))
    row_ids = {Decision(*fields): row_id for row_id, *fields in connection.execute(query)}
    is_reference = connection.scalar(select(pictures.c.is_reference_version).where(pictures.c.id == picture_id))
    changes = [
        (counterpart, False)
        for decision, row_id in row_ids.items()
        if decision.value == "reject" or not is_reference
        for counterpart in _find_counterparts(connection, decision, ())
        if counterpart.picture_id == picture_id and row_ids.get(counterpart, 0) > row_id
    ]
    if changes:
        synchronise_journal(connection)
        _apply_changes(connection, changes)


def _find_counterparts(connection: Connection, decision: Decision, additions: Sequence[Decision]) -> Iterator[Decision]:
    """Yield `decision` mapped to each other version of its shot, reusing a match that is active or in `additions`."""
    if decision.picture_id is None or decision.kind not in _SHARED_KINDS or decision.value == "deleted":
        return
    versions = get_shot_versions(connection, decision.picture_id)
    source = versions.pop(decision.picture_id)
    for version in versions.values():
        counterpart = decision._replace(picture_id=version.picture_id)
        if decision.x is not None and decision.y is not None:
            if not (point := source.transform_point(version, decision.x, decision.y)):
                continue
            counterpart = counterpart._replace(x=point[0], y=point[1], r=decision.r and decision.r * point[2])
        candidates = [*list_decisions(connection, version.picture_id, decision.kind), *additions]
        matches = [
            other
            for other in candidates
            if other.value == counterpart.value and _is_near(connection, other, counterpart)
        ]
        # A downscaled version is matched by appearance only, so it must not pass a reject to a similar, later shot.
        is_withheld = decision.value == "reject" and version.width <= MAX_DOWNSCALED_WIDTH_RATIO * source.width
        yield from matches or [counterpart] * (not is_withheld)


def _is_near(connection: Connection, first: Decision, second: Decision) -> bool:
    """Return whether `first` and `second` have the same picture, kind and position."""
    if first[:2] != second[:2]:
        return False
    if first.x is None or first.y is None or second.x is None or second.y is None:
        return first.x is second.x
    long_side_query = select(func.max(pictures.c.width, pictures.c.height)).where(pictures.c.id == first.picture_id)
    return math.hypot(first.x - second.x, first.y - second.y) <= (
        first.r or _MAX_DISTANCE_FRACTION * connection.scalar(long_side_query)
    )


def journal_picture_keys(connection: Connection, picture_id: int) -> None:
    """Journal the decisions on `picture_id` again, so that the entries include its new key."""
    if get_raw_connection(connection).execute("SELECT 1 FROM decisions WHERE picture_id = ?", (picture_id,)).fetchone():
        synchronise_journal(connection)
        _append_to_journal(connection, dict.fromkeys(list_decisions(connection, picture_id), True))


def is_journal_synchronised(connection: Connection) -> bool:
    """Return whether the journal's size and mtime equal the values stored in the index."""
    state = journal.get_file_state(journal.get_path(connection))
    return all(get_app_state(connection, name) == value for name, value in state.items())


def synchronise_journal(connection: Connection) -> None:
    """Reconcile the index and the journal if the file has changed since the index last wrote to it."""
    if not is_journal_synchronised(connection):
        reconcile_journal(connection)


def reconcile_journal(connection: Connection) -> None:
    """Replay the journal into a new, restored or upgraded index, then journal the remaining differences."""
    parsed_journal = journal.parse_file(journal.get_path(connection))
    _report_malformed_lines(connection, parsed_journal.malformed_lines)
    replay_offset = parsed_journal.get_replay_offset(int(get_app_state(connection, "journal_size") or 0))
    journal_states, replay_states = {}, {}
    for offset, entry in parsed_journal.entries:
        decision = Decision(entry.picture and _restore_picture(connection, entry.picture), *entry.decision)
        journal_states[decision] = entry.is_active
        if offset >= replay_offset:
            replay_states[decision] = entry.is_active
    for decision, is_active in replay_states.items():
        _set_active(connection, decision, is_active)
    active_decisions = {Decision(**row._asdict()) for row in connection.execute(select(*_COLUMNS))}
    differences = active_decisions.symmetric_difference(
        decision for decision, is_active in journal_states.items() if is_active
    )
    _append_to_journal(connection, {decision: decision in active_decisions for decision in differences})


def _report_malformed_lines(connection: Connection, lines: Sequence[journal.JournalLine]) -> None:
    """Log a warning once per line. Lines are identified by content, because an edit can renumber them."""
    reported_hashes = set((get_app_state(connection, "journal_malformed_lines") or "").split())
    hashes = {line.number: compute_content_hash(line.content) for line in lines}
    if line_numbers := [str(number) for number, line_hash in hashes.items() if line_hash not in reported_hashes]:
        log.warning(
            "Skipped malformed text in %s, %s %s. The text stays in the file, and all valid entries were read.",
            journal.get_path(connection),
            "line" if len(line_numbers) == 1 else "lines",
            ", ".join(line_numbers),
        )
        set_app_state(connection, "journal_malformed_lines", " ".join(hashes.values()))


def _build_match_condition(decision: Decision) -> ColumnElement[bool]:
    return and_(*(column == value for column, value in zip(_COLUMNS, decision, strict=True)))


def _set_active(connection: Connection, decision: Decision, is_active: bool) -> bool:
    """Insert or delete `decision`, and return whether the index changed."""
    if has_decision(connection, decision) == is_active:
        return False
    if is_active:
        connection.execute(insert(decisions), decision._asdict())
    else:
        connection.execute(delete(decisions).where(_build_match_condition(decision)))
    return True


def _apply_changes(connection: Connection, changes: Iterable[tuple[Decision, bool]]) -> None:
    """Apply (decision, is_active) pairs to the index, and journal those that changed it."""
    _append_to_journal(connection, dict(change for change in changes if _set_active(connection, *change)))


def _append_to_journal(connection: Connection, changes: dict[Decision, bool]) -> None:
    """Journal `changes` before the commit. If the commit fails, the next writer replays them."""
    entries = [
        journal.JournalEntry(_get_picture_keys(connection, decision.picture_id), decision[1:], is_active)
        for decision, is_active in changes.items()
    ]
    path = journal.get_path(connection)
    journal.append_entries(path, entries)
    for name, value in journal.get_file_state(path).items():
        set_app_state(connection, name, value)


def _get_picture_keys(connection: Connection, picture_id: int | None) -> journal.PictureKeys | None:
    if picture_id is None:
        return None
    row = connection.execute(select(*pictures.c["hash", "width", "height"]).where(pictures.c.id == picture_id)).one()
    keys: Sequence[str] = connection.scalars(
        select(picture_keys.c.key)
        .where(picture_keys.c.picture_id == picture_id)
        .union(select(contents.c.hash).where(contents.c.picture_id == picture_id))
    ).all()
    return journal.PictureKeys(row.hash, row.width, row.height, keys)


def find_picture_by_keys(connection: Connection, keys: Collection[str]) -> int | None:
    """Return the id of the picture whose pixel hash, image key or content hash is in `keys`, or None."""
    picture_id: int | None = connection.scalar(
        select(pictures.c.id)
        .where(pictures.c.hash.in_(keys))
        .union_all(
            select(picture_keys.c.picture_id).where(picture_keys.c.key.in_(keys)),
            select(contents.c.picture_id).where(contents.c.hash.in_(keys)),
        )
    )
    return picture_id


def _restore_picture(connection: Connection, picture: journal.PictureKeys) -> int:
    """Return the id of `picture`. If it is unknown, insert it without an analysis, which the next scan supplies."""
    picture_id = find_picture_by_keys(connection, [picture.hash, *picture.keys])
    if picture_id is None:
        identity = {"hash": picture.hash, "width": picture.width, "height": picture.height}
        empty_analysis = {"analysis_version": "", "analysed_at": "", "scene": b""}
        picture_id = connection.execute(insert(pictures), identity | empty_analysis).lastrowid
    for key in picture.keys:
        connection.execute(upsert(picture_keys).values(key=key, picture_id=picture_id).on_conflict_do_nothing())
    return picture_id
