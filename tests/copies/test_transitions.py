"""The transition table of docs/architecture.md, and invariants over all inputs."""

from itertools import product

import pytest

from albumd.copies.transitions import CopyFileStatus, DesiredState, OriginalStatus, Transition, select_transition
from albumd.db.queries.copies import CopyState

TRANSITION_TABLE = """
    state    original    file       desired    transition
    WRITTEN  MOVED       UNCHANGED  UNCHANGED  RELINK
    WRITTEN  OFFLINE     MISSING    ABSENT     NO_OP
    WRITTEN  MISMATCHED  UNCHANGED  UNCHANGED  DELETE_RECORD
    WRITTEN  MISSING     UNCHANGED  UNCHANGED  DETACH
    WRITTEN  DELETED     OFFLINE    UNCHANGED  PROMOTE_TO_PHOTO
    WRITTEN  PRESENT     OFFLINE    PRESENT    NO_OP
    WRITTEN  DELETED     UNCHANGED  UNCHANGED  PROMOTE_TO_PHOTO
    EDITED   DELETED     CHANGED    UNCHANGED  PROMOTE_TO_PHOTO
    WRITTEN  DELETED     MISSING    UNCHANGED  DELETE_RECORD
    WRITTEN  PRESENT     CHANGED    ABSENT     UPDATE_RECORD
    NONE     PRESENT     CHANGED    PRESENT    UPDATE_RECORD
    WRITTEN  REIMPORTED  MISSING    UNCHANGED  DELETE_RECORD
    WRITTEN  PRESENT     MISSING    PRESENT    MARK_DELETED
    EDITED   PRESENT     UNCHANGED  RECREATED  NO_OP
    NONE     PRESENT     MISSING    PRESENT    WRITE_FILE
    DELETED  PRESENT     MISSING    PRESENT    NO_OP
    DELETED  PRESENT     MISSING    RECREATED  WRITE_FILE
    WRITTEN  PRESENT     UNCHANGED  ABSENT     REMOVE_FILE
"""


@pytest.mark.parametrize("row", TRANSITION_TABLE.strip().splitlines()[1:], ids=lambda row: " ".join(row.split()))
def test_table_row_selects_documented_transition(row):
    state, original_status, file_status, desired_state, transition = row.split()
    assert (
        select_transition(
            CopyState[state], OriginalStatus[original_status], CopyFileStatus[file_status], DesiredState[desired_state]
        )
        is Transition[transition]
    )


def test_only_unchanged_copy_with_present_original_is_replaced_or_removed():
    for state, original_status, file_status, desired_state in product(
        CopyState, OriginalStatus, CopyFileStatus, DesiredState
    ):
        transition = select_transition(state, original_status, file_status, desired_state)
        if transition in (Transition.WRITE_FILE, Transition.REMOVE_FILE):
            assert (
                original_status in (OriginalStatus.PRESENT, OriginalStatus.REIMPORTED)
                and desired_state is not DesiredState.UNCHANGED
            )
            assert (state, file_status) == (CopyState.WRITTEN, CopyFileStatus.UNCHANGED) or state in (
                CopyState.NONE,
                CopyState.DELETED,
            )
        if OriginalStatus.OFFLINE is original_status or (
            CopyFileStatus.OFFLINE is file_status and original_status is OriginalStatus.PRESENT
        ):
            assert transition is Transition.NO_OP, "an offline original or copy must cause no transition"
