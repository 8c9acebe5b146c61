"""Labels and template filters of the review page."""

import re
from datetime import datetime

from albumd.db.queries.review_lists import ListName
from albumd.db.queries.review_photos import FaceView
from albumd.review.previews import AcceptEffect

LIST_TITLES: dict[ListName, str] = {
    "attention": "To review",
    "bursts": "Bursts",
    "closed": "Closed eyes",
    "red": "Red eyes",
    "blurry": "Blurry",
    "copies": "New copies",
    "failures": "Failures",
    "reviewed": "Reviewed",
    "all": "All photos",
}
# Links that follow the lists in the navigation, as titles by URL.
VIEW_TITLES: dict[str, str] = {
    "/spare": "Spare",
    "/events": "Events",
    "/highlights": "Highlights",
    "/activity": "Activity",
}
ACCEPT_LABELS: dict[AcceptEffect, str] = {
    "review": "Accept",
    "keep_copy": "Accept the copy",
    "write_copy": "Accept and fix",
    "remove_copy": "Accept and remove the copy",
    "decline_copy": "Accept with no copy",
}
VERDICT_REASONS = {
    "closed": "Both lids look shut",
    "down": "The lids are lowered to look at something, so they are left alone",
    "wink": "One eye is shut; never edited",
    "open": "",
}


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural."""
    return f"{count} {noun}{'s' * (count != 1)}"


def format_date(taken_at: str | None) -> str:
    """Format an ISO 8601 timestamp like "5 May 2010", or return "" for None."""
    if not taken_at:
        return ""
    capture_time = datetime.fromisoformat(taken_at)
    return f"{capture_time.day} {capture_time:%b %Y}"


def format_datetime(taken_at: str | None) -> str:
    """Format an ISO 8601 timestamp like "5 May 2010, 14:30", or return "" for None."""
    return f"{format_date(taken_at)}, {datetime.fromisoformat(taken_at):%H:%M}" if taken_at else ""


def format_sentence(text: str) -> str:
    """Capitalise `text` and end it with one full stop."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def describe_verdict(face: FaceView) -> str:
    """Return the reason for the eye state of `face`."""
    if face.mark:
        return "As you marked it"
    return face.reason.capitalize() if face.reason else VERDICT_REASONS[face.eye_state]


def format_note(text: str) -> str:
    """Reword `text` without the fix commands that it quotes, since the page has buttons for those requests."""
    for prefix, replacement in ((", such as ", ""), (r"\. ", ". Your request"), ("", "your request")):
        text = re.sub(f"{prefix}`albumd fix[^`]*`", replacement, text)
    return text
