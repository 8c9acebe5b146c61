"""One sync with Immich, from the connection check to the entry in the history."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from filelock import FileLock, Timeout

from albumd.corrections.plan import PCA_METHOD
from albumd.db.database import PRIVATE_FILE_MODE
from albumd.db.immich_ledger import open_ledger
from albumd.db.queries.immich_photos import SyncPhoto, list_sync_photos
from albumd.errors import AlbumdError
from albumd.immich.client import open_client
from albumd.immich.context import SyncContext, SyncReport
from albumd.immich.memberships import sync_albums, sync_favourites
from albumd.immich.names import sync_names
from albumd.immich.paths import AssetMatcher
from albumd.immich.plan import SyncPlan, build_plan
from albumd.immich.stacks import sync_stacks
from albumd.library.history import record_run
from albumd.library.session import Library


def sync_immich(
    library: Library,
    *,
    is_dry_run: bool = False,
    is_removal: bool = False,
    is_scheduled: bool = False,
    stop_event: threading.Event | None = None,
    change_callback: Callable[[str, str], None] | None = None,
) -> SyncReport:
    """Import Immich's names, and then update its stacks, favourites and albums.

    With `is_removal`, revert all of that instead. With `is_dry_run`, only report the changes.
    """
    report = SyncReport(change_callback)
    data_directory = library.app_paths.data_directory
    with ExitStack() as exit_stack:
        client = exit_stack.enter_context(open_client(library.app_paths, library.settings.immich, stop_event))
        try:
            exit_stack.enter_context(FileLock(data_directory / "immich.lock", mode=PRIVATE_FILE_MODE, timeout=0))
        except Timeout:
            raise AlbumdError("Another sync with Immich is running.") from None
        run = None if is_dry_run else exit_stack.enter_context(record_run(library, "sync", is_scheduled=is_scheduled))
        _, user_id = client.check_access()
        ledger = exit_stack.enter_context(open_ledger(data_directory, user_id, is_dry_run=is_dry_run))
        results = client.search_assets({"type": {"eq": "IMAGE"}}, withPeople=True)
        assets = {asset.id: asset for asset in results if asset.owner_id == user_id}
        context = SyncContext(client=client, ledger=ledger, assets=assets, report=report, is_dry_run=is_dry_run)
        plan = _import_names_and_plan(context, library, is_removal=is_removal)
        sync_stacks(context, plan)
        sync_favourites(context, plan)
        sync_albums(context, plan)
        if run:
            run.note = " ".join(["Immich.", report.format_summary(), *report.list_warnings()])
    return report


def _import_names_and_plan(context: SyncContext, library: Library, *, is_removal: bool) -> SyncPlan:
    """Import the names first, because the highlights depend on them."""
    settings = library.settings.immich
    with library.db.begin_read() as connection:
        photos = list_sync_photos(connection, PCA_METHOD)
    if is_removal:
        sync_names(context, library, photos, AssetMatcher((), {}))
        return SyncPlan()
    matcher = AssetMatcher(context.assets.values(), settings.path_map or {})
    _count_matches(context.report, photos, matcher)
    sync_names(context, library, photos, matcher)
    with library.db.begin_read() as connection:
        return build_plan(connection, list_sync_photos(connection, PCA_METHOD), matcher, settings.highlights_per_year)


def _count_matches(report: SyncReport, photos: Sequence[SyncPhoto], matcher: AssetMatcher) -> None:
    """Store the match counts in `report`. Raise AlbumdError if nothing matches, since that plan would remove all."""
    if not photos:
        raise AlbumdError("The index has no photos. First run: albumd scan FOLDER")
    matched_photos = [photo for photo in photos if matcher.find_asset(photo.path)]
    if not matched_photos:
        suggestion = matcher.suggest_path_map(photo.path for photo in photos)
        advice = f"Under [immich], try: {suggestion}" if suggestion else "Use the key of the library's owner."
        raise AlbumdError(f"No indexed photo has the path of an asset in Immich. {advice}")
    report.photo_count, report.matched_photo_count = len(photos), len(matched_photos)
    copy_paths = [photo.copy_path for photo in matched_photos if photo.copy_path]
    report.unmatched_copy_count = sum(not asset or asset.is_trashed for asset in map(matcher.find_asset, copy_paths))
