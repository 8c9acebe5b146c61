"""The `status` command."""

from typing import TYPE_CHECKING

from albumd.cli.arguments import JsonOption, open_library
from albumd.cli.output_formats import print_json
from albumd.cli.terminal import format_count, format_local_time, print_fields, print_next_steps, print_stdout

if TYPE_CHECKING:
    from albumd.db.queries.counts import FileTotal
    from albumd.library.queries.status import LibraryStatus

EXAMPLES = """
albumd status
albumd status --json | jq -r .review_url
"""


def run_command(is_json: JsonOption = False) -> None:
    """Show counts, the daemon's state and the review page's link."""
    from albumd.library.queries.status import get_library_status
    from albumd.web.link import get_review_url

    library = open_library()
    status, url = get_library_status(library), get_review_url(library)
    if is_json:
        print_json(_serialise_status(status) | {"review_url": url, "index": library.app_paths.database_path})
        return
    fix_counts = [f"{count:,} {state}" for state, count in status.fix_status_counts.items() if count]
    print_fields(
        {
            "Photos": f"{status.photo_count:,}, with {format_count(status.face_count, 'face')}",
            "Queue": f"{status.queued_count:,} to analyse" if status.queued_count else "empty",
            "Unreadable": status.failed_count and f"{status.failed_count:,} (albumd list --failed)",
            "Closed eyes": f"{status.closed_eye_photo_count:,}",
            "Red eyes": f"{status.red_eye_photo_count:,}",
            "Bursts": status.burst_count and _format_bursts(status),
            "Spare": _format_total(status.spare_total, "--spare"),
            "Reviewed spare": _format_total(status.reviewed_total, "--spare --reviewed"),
            "Duplicates": _format_total(status.duplicate_total, "--duplicates"),
            "Copies": ", ".join(fix_counts) or "none",
            "Daemon": _format_daemon_state(status),
            "Last fix": format_local_time(status.last_fix_time) if status.last_fix_time else "never",
            "Next fix": _format_next_fix(status),
            "Review page": url or "not served (albumd review)",
        },
        indent="",
    )
    _print_watch_roots(status)


def _format_bursts(status: LibraryStatus) -> str:
    culling_text = (
        f"{status.unculled_burst_count:,} to choose from (albumd review)"
        if status.unculled_burst_count
        else "all chosen from"
    )
    return f"{status.burst_count:,}; {culling_text}"


def _format_total(total: FileTotal, options: str) -> str | None:
    from rich.filesize import decimal

    text = f"{format_count(total.file_count, 'photo')}, {decimal(total.size_bytes)} (albumd list {options})"
    return text if total.file_count else None


def _format_daemon_state(status: LibraryStatus) -> str:
    if not status.daemon_pid:
        return "not running"
    restart_hint = "; restart it to apply the changed settings" if status.is_restart_required else ""
    return f"running, process {status.daemon_pid}{restart_hint}"


def _format_next_fix(status: LibraryStatus) -> str:
    if not status.next_fix_time:
        return "on request only"
    return format_local_time(status.next_fix_time) + ("" if status.daemon_pid else ", if the daemon runs")


def _print_watch_roots(status: LibraryStatus) -> None:
    if not status.watch_roots:
        print_next_steps({"albumd scan ~/Pictures": "index your first folder"})
        return
    print_stdout()
    for root in status.watch_roots:
        is_rescan_only = status.daemon_pid and root.rescan_reason
        note = f"; changes are found by the rescan: {root.rescan_reason}" if is_rescan_only else ""
        print_stdout(f"Folder {root.path}: {format_count(root.photo_count, 'photo')}{note}")
    for directory, reason in status.offline_directories:
        print_stdout(f"Offline {directory}: {reason}")


def _serialise_status(status: LibraryStatus) -> dict[str, object]:
    """Return `status` under the documented keys of `status --json`."""
    roots = [
        {"path": root.path, "photos": root.photo_count, "remembered": root.is_persistent}
        | {"offline_reason": root.offline_reason, "rescan_reason": root.rescan_reason}
        for root in status.watch_roots
    ]
    return {
        "photos": status.photo_count,
        "queue": status.queued_count,
        "failed": status.failed_count,
        "faces": status.face_count,
        "with_closed_eyes": status.closed_eye_photo_count,
        "with_red_eyes": status.red_eye_photo_count,
        "bursts": status.burst_count,
        "bursts_to_cull": status.unculled_burst_count,
        "spare": status.spare_total.file_count,
        "spare_bytes": status.spare_total.size_bytes,
        "spare_reviewed": status.reviewed_total.file_count,
        "spare_reviewed_bytes": status.reviewed_total.size_bytes,
        "duplicates": status.duplicate_total.file_count,
        "duplicates_bytes": status.duplicate_total.size_bytes,
        "fix_status": status.fix_status_counts,
        "folders": roots,
        "offline": [{"path": path, "reason": reason} for path, reason in status.offline_directories],
        "daemon_pid": status.daemon_pid,
        "daemon_needs_restart": status.is_restart_required,
        "last_fix": status.last_fix_time,
        "next_fix": status.next_fix_time,
        "daemon_running": bool(status.daemon_pid),
    }
