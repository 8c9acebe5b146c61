"""Reconciliation of favourites and yearly albums, both of which are sets of assets."""

from collections.abc import Callable, Collection, Sequence
from itertools import batched
from typing import NamedTuple

from albumd.db.immich_ledger import LedgerEntry
from albumd.immich.context import SyncContext
from albumd.immich.models import Album, MembershipResult, Resource
from albumd.immich.plan import SyncPlan

ALBUM_COLLECTION = "albums"
ALBUM_DESCRIPTION = "Chosen by albumd."
BATCH_SIZE = 1000


class AssetSet(NamedTuple):
    """A set of assets in Immich."""

    collection: str
    """The ledger collection of its members, whose keys are asset ids."""
    label: str
    subject_prefix: str
    member_ids: set[str]
    update_members: Callable[[Sequence[str], bool], Collection[str]]
    """Adds (True) or removes (False) the assets, and returns the ids for which that succeeded."""


def sync_favourites(context: SyncContext, plan: SyncPlan) -> None:
    """Make the picks favourites, and clear the other favourites that albumd set."""

    def update_favourites(asset_ids: Sequence[str], is_favourite: bool) -> Collection[str]:
        context.client.send_request("PATCH", "/assets", {"ids": asset_ids, "isFavorite": is_favourite})
        return asset_ids

    member_ids = {asset.id for asset in context.assets.values() if asset.is_favorite}
    favourites = AssetSet("favourites", "favourites", "", member_ids, update_favourites)
    _sync_members(context, favourites, plan.favourite_ids, plan.waiting_ids)


def sync_albums(context: SyncContext, plan: SyncPlan) -> None:
    """Create, update and delete the yearly albums. An album that the user deleted is not created again."""
    entries = context.ledger.get_entries(ALBUM_COLLECTION)
    albums = {album.id: album for album in context.client.fetch_model(list[Album], "GET", "/albums?isOwned=true")}
    for year in sorted(entries.keys() | plan.album_ids_by_year.keys()):
        entry, target_ids = entries.get(year), plan.album_ids_by_year.get(year, set())
        album = albums.get(entry.remote_id or "") if entry else None
        if entry and not entry.remote_id:  # The response to the creation request was lost.
            album = next((item for item in albums.values() if _is_unchanged(item, year) and not item.asset_count), None)
        if album:
            _update_album(context, year, album.id, album, target_ids, plan.waiting_ids)
        elif entry and entry.state == "owned" and (target_ids or plan.waiting_ids):
            continue
        else:
            _delete_album_entries(context, year)
            if target_ids:
                _update_album(context, year, _create_album(context, year), None, target_ids, ())


def _format_album_name(year: str) -> str:
    return f"Highlights of {year}"


def _is_unchanged(album: Album, year: str) -> bool:
    return (album.album_name, album.description, album.shared) == (_format_album_name(year), ALBUM_DESCRIPTION, False)


def _create_album(context: SyncContext, year: str) -> str:
    """Create the empty album for `year`, and return its id, which is empty in a dry run."""
    album_id = ""
    if not context.is_dry_run:
        context.ledger.put_entries(ALBUM_COLLECTION, {year: LedgerEntry("pending")})
        body = {"albumName": _format_album_name(year), "description": ALBUM_DESCRIPTION}
        album_id = context.client.fetch_model(Resource, "POST", "/albums", body, is_idempotent=False).id
    context.report.add_change("albums created", _format_album_name(year))
    return album_id


def _update_album(
    context: SyncContext,
    year: str,
    album_id: str,
    album: Album | None,
    target_ids: set[str],
    waiting_ids: Collection[str],
) -> None:
    """Reconcile the members of the album with `album_id`. `album` is None if it was created by this sync."""

    def update_members(asset_ids: Sequence[str], is_member: bool) -> Collection[str]:
        method, path = "PUT" if is_member else "DELETE", f"/albums/{album_id}/assets"
        body = {"ids": asset_ids}
        results = context.client.fetch_model(list[MembershipResult], method, path, body, is_idempotent=False)
        return [result.id for result in results if result.success]

    context.ledger.put_entries(ALBUM_COLLECTION, {year: LedgerEntry("owned", album_id)})
    assets = context.client.search_assets({"albumIds": {"any": [album_id]}}) if album else ()
    name = album.album_name if album else _format_album_name(year)
    members = AssetSet(f"album {year}", "highlights", f"{name}: ", {asset.id for asset in assets}, update_members)
    _sync_members(context, members, target_ids, waiting_ids)
    if album and not target_ids and not members.member_ids and _is_unchanged(album, year):
        if not context.is_dry_run:
            context.ledger.put_entries(ALBUM_COLLECTION, {year: LedgerEntry("pending", album_id)})
            context.client.send_request("DELETE", f"/albums/{album_id}", is_idempotent=False)
            _delete_album_entries(context, year)
        context.report.add_change("albums removed", name)


def _delete_album_entries(context: SyncContext, year: str) -> None:
    context.ledger.delete_entries(f"album {year}", context.ledger.get_entries(f"album {year}"))
    context.ledger.delete_entries(ALBUM_COLLECTION, [year])


def _sync_members(context: SyncContext, members: AssetSet, target_ids: set[str], waiting_ids: Collection[str]) -> None:
    """Add `target_ids` to `members`, except those that the user removed, and remove albumd's other additions."""
    stored_entries = context.ledger.get_entries(members.collection)
    entries = {}
    for asset_id, entry in stored_entries.items():
        if asset_id in members.member_ids and entry.state != "released":
            entries[asset_id] = LedgerEntry("owned")
        elif entry.state != "pending" and (asset_id in target_ids or asset_id in waiting_ids):
            entries[asset_id] = LedgerEntry("released")
    context.ledger.delete_entries(members.collection, stored_entries.keys() - entries.keys())
    changed_entries = {key: entry for key, entry in entries.items() if entry != stored_entries[key]}
    context.ledger.put_entries(members.collection, changed_entries)
    obsolete_ids = [key for key in entries if key not in target_ids and key not in waiting_ids]
    missing_ids = sorted(target_ids - members.member_ids - entries.keys())
    for is_member, asset_ids in ((False, obsolete_ids), (True, missing_ids)):
        for batch in batched(asset_ids, BATCH_SIZE, strict=False):
            context.ledger.put_entries(members.collection, dict.fromkeys(batch, LedgerEntry("pending")))
            changed_ids = batch if context.is_dry_run else members.update_members(batch, is_member)
            if is_member:
                context.ledger.put_entries(members.collection, dict.fromkeys(changed_ids, LedgerEntry("owned")))
                members.member_ids.update(changed_ids)
            else:
                context.ledger.delete_entries(members.collection, changed_ids)
                members.member_ids.difference_update(changed_ids)
            for asset_id in changed_ids:
                label = f"{members.label} {'added' if is_member else 'removed'}"
                context.report.add_change(label, members.subject_prefix + context.describe_asset(asset_id))
