"""The actions that a front end can request. They import no vision library, since only workers handle pixels."""

from albumd.copies.report import FixOutcome, FixReport
from albumd.library.accept import PlanChangedError, accept_photo, restore_failure, write_accepted_copies
from albumd.library.decide import add_red_eye, apply_decisions, mark_face, reject_red_eye, restore_red_eyes
from albumd.library.eye_choices import fix_with_donor
from albumd.library.fix import (
    FixEstimate,
    build_preview_plan,
    estimate_pending_fixes,
    fix_pending_photos,
    fix_photos,
    refresh_photo,
)
from albumd.library.snapshots import record_snapshot, restore_snapshot
from albumd.library.undo import undo_fixes

__all__ = [
    "FixEstimate",
    "FixOutcome",
    "FixReport",
    "PlanChangedError",
    "accept_photo",
    "add_red_eye",
    "apply_decisions",
    "build_preview_plan",
    "estimate_pending_fixes",
    "fix_pending_photos",
    "fix_photos",
    "fix_with_donor",
    "mark_face",
    "record_snapshot",
    "refresh_photo",
    "reject_red_eye",
    "restore_failure",
    "restore_red_eyes",
    "restore_snapshot",
    "undo_fixes",
    "write_accepted_copies",
]
