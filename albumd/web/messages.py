"""The message after an action. It describes only differences in the stored state, never the request."""

from collections.abc import Iterator
from typing import NamedTuple

from albumd.db.queries.bursts import UNGROUPED_LABEL
from albumd.db.queries.decisions import Decision
from albumd.filesystem.paths import format_path
from albumd.review.outcomes import ActionOutcome, StateChange
from albumd.review.photos import PhotoView
from albumd.web.formatting import format_note


class DecisionMessages(NamedTuple):
    """The sentences for one kind of decision. `{face}` is the title of the face at the decision's position."""

    topic: str
    """A removed decision is not mentioned if one with the same topic and face was added."""
    added: dict[str | None, str]
    """By the decision's value. The key None matches any other value."""
    removed: str


DECISION_MESSAGES = {
    "choice": DecisionMessages("choice", {"pick": "Picked.", "reject": "Rejected."}, "Neither picked nor rejected."),
    "burst": DecisionMessages(
        "burst", {UNGROUPED_LABEL: "Taken out of its burst.", None: "Back in its burst."}, "Grouped by albumd again."
    ),
    "highlight": DecisionMessages(
        "highlight",
        {"pin": "Pinned as a highlight.", "drop": "Dropped from the highlights."},
        "Neither pinned nor dropped.",
    ),
    "reviewed": DecisionMessages("review", {None: "Accepted."}, "No longer accepted."),
    "put_aside": DecisionMessages("review", {None: "Put aside."}, "Returned to Failures."),
    "mark": DecisionMessages(
        "eye state",
        {
            "open": "{face} is marked as open.",
            "closed": "{face} is marked as closed.",
            "down": "{face} is marked as looking down.",
            "unknown": "{face} is marked as unknown.",
        },
        "{face} is judged by albumd again.",
    ),
    "click": DecisionMessages("red eye", {None: "Red eye found."}, "Your red-eye click is removed."),
    "not_red": DecisionMessages("red eye", {None: "Not a red eye."}, "Red eye restored."),
    "eyes_from": DecisionMessages("eyes", {None: "Eyes chosen for {face}."}, "{face} no longer has chosen eyes."),
    "face_from": DecisionMessages(
        "face",
        {
            "own": "{face}: own face chosen.",
            "auto": "{face}: your choice is cleared.",
            None: "{face}: another face chosen.",
        },
        "{face}: your choice is cleared.",
    ),
}


def describe_outcome(outcome: ActionOutcome, prefix: str = "") -> str:
    """Describe `outcome` file by file. `prefix` starts the part for the photo that the action named."""
    parts = []
    for change in outcome.changes:
        photo = change.after.photo
        details = [result.message for result in outcome.report.outcomes if result.path == photo.file_path]
        if photo.id == outcome.photo_id:
            sentences = [*_describe_decisions(change), _describe_copy(change)]
            if change.is_empty or not any(sentences):
                sentences = ["Nothing changed." if change.is_empty else "Saved."]
            sentences.insert(0, prefix)
        else:  # a related file shares the decisions, so only its copy is mentioned
            is_relevant = change.is_copy_changed or (change.after.copy_hash and _is_newly_dismissed(change))
            sentences = [_describe_copy(change)] if is_relevant else []
        if text := " ".join(filter(None, [*sentences, *details])):
            parts.append(f"{photo.name}: {text}")
    message = " ".join(filter(None, [*parts, outcome.report.abort_reason]))
    return format_path(format_note(message)) or "This photo has been moved or deleted."


def _describe_decisions(change: StateChange) -> Iterator[str]:
    photo, described_topics = change.after.photo, set()
    for is_added, decisions in ((True, change.added_decisions), (False, change.removed_decisions)):
        for decision in decisions:
            messages, face_title = DECISION_MESSAGES.get(decision.kind), _get_face_title(photo, decision)
            if messages and (messages.topic, face_title) not in described_topics:
                described_topics.add((messages.topic, face_title))
                template = messages.added.get(decision.value) or messages.added[None] if is_added else messages.removed
                yield template.format(face=face_title)
    if photo.choice == "pick" != change.before.photo.choice and (names := change.after.other_pick_names):
        yield f"Also picked in this burst: {', '.join(names)}."


def _describe_copy(change: StateChange) -> str:
    before, after = change.before, change.after
    if change.is_copy_changed:
        return "Copy written." if after.copy_hash else "Copy removed."
    if any(decision.kind == "accepted" for decision in change.added_decisions):
        return "Its copy is being updated." if after.copy_hash else "Its copy is being written."
    if after.copy_hash:
        return "Its copy is unchanged."
    if _is_newly_dismissed(change):
        return "No copy will be written."
    return "A copy is allowed again." if before.has_decision("no_copy") and not after.has_decision("no_copy") else ""


def _is_newly_dismissed(change: StateChange) -> bool:
    return any(decision.kind == "no_copy" for decision in change.added_decisions)


def _get_face_title(photo: PhotoView, decision: Decision) -> str:
    """Return the title of the face that is nearest to `decision` among those that contain it."""
    position = complex(decision.x or 0, decision.y or 0)
    faces = [face for face in photo.faces if decision.is_inside(face.box)]
    face = min(faces, key=lambda face: abs(complex(*face.box.centre) - position), default=None)
    return photo.get_face_title(face) if face else "This person"
