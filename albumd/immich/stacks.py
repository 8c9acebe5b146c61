"""Reconciliation of Immich's stacks with the plan. A ledger entry's key is the id of its stack's primary asset."""

from collections.abc import Mapping, Sequence
from itertools import batched

from albumd.db.immich_ledger import LedgerEntry
from albumd.immich.context import SyncContext
from albumd.immich.models import Resource, Stack
from albumd.immich.plan import SyncPlan, build_stacks

COLLECTION = "stacks"
BATCH_SIZE = 100


def sync_stacks(context: SyncContext, plan: SyncPlan) -> None:
    """Delete albumd's stacks that `plan` does not contain, and create the missing ones."""
    remote_stacks = {stack.id: stack for stack in context.client.fetch_model(list[Stack], "GET", "/stacks")}
    entries = _refresh_entries(context, remote_stacks)
    owned_entries = {
        key: entry
        for key, entry in entries.items()
        if entry.state == "owned" and (plan.waiting_ids.isdisjoint(entry.asset_ids) or _is_trashed(context, key))
    }
    owned_stack_ids = {entry.remote_id for entry in entries.values() if entry.state == "owned"}
    user_asset_ids = {
        asset.id for stack in remote_stacks.values() if stack.id not in owned_stack_ids for asset in stack.assets
    }
    for key, entry in entries.items():
        if entry.state == "released":
            user_asset_ids.update(entry.asset_ids)
            if stack := remote_stacks.get(entry.remote_id or ""):
                _replace_trashed_primary(context, stack, key)
    excluded_ids = user_asset_ids.union(*(entries[key].asset_ids for key in entries.keys() - owned_entries.keys()))
    target_stacks: dict[str, tuple[str, ...]] = {}
    for moment in plan.moments:
        context.report.skipped_stack_count += list(build_stacks(moment, user_asset_ids)) != list(
            build_stacks(moment, ())
        )
        target_stacks.update({stack[0]: stack for stack in build_stacks(moment, excluded_ids)})
    obsolete_entries = {}
    for key, entry in owned_entries.items():
        if set(entry.asset_ids) == set(target_stacks.get(key, ())):
            del target_stacks[key]
        else:
            obsolete_entries[key] = entry
    for keys in batched(obsolete_entries, BATCH_SIZE, strict=False):
        _delete_stacks(context, {key: obsolete_entries[key] for key in keys})
    for batch in batched(target_stacks.values(), BATCH_SIZE, strict=False):
        _create_stacks(context, batch)


def _refresh_entries(context: SyncContext, remote_stacks: Mapping[str, Stack]) -> dict[str, LedgerEntry]:
    """Resolve the pending entries and release those that the user changed. Return all entries."""
    stored_entries = context.ledger.get_entries(COLLECTION)
    stacks_by_primary = {stack.primary_asset_id: stack for stack in remote_stacks.values()}
    entries = {}
    for key, entry in stored_entries.items():
        stack = remote_stacks.get(entry.remote_id) if entry.remote_id else stacks_by_primary.get(key)
        if entry.state == "released":
            entries[key] = entry
        elif stack and _is_unchanged(context, entry, stack):
            entries[key] = LedgerEntry("owned", stack.id, entry.asset_ids)
        elif stack and entry.remote_id:
            entries[key] = entry._replace(state="released")
        elif entry.state == "owned" and sum(not _is_trashed(context, asset_id) for asset_id in entry.asset_ids) > 1:
            # Immich itself dissolves a stack only when fewer than two assets remain.
            entries[key] = entry._replace(state="released")
    context.ledger.delete_entries(COLLECTION, stored_entries.keys() - entries.keys())
    context.ledger.put_entries(COLLECTION, {key: new for key, new in entries.items() if new != stored_entries[key]})
    return entries


def _is_unchanged(context: SyncContext, entry: LedgerEntry, stack: Stack) -> bool:
    """Return whether `stack` differs from `entry` only by trashed and purged assets."""
    primary_id = entry.asset_ids[0]
    expected_ids = {asset_id for asset_id in entry.asset_ids if not _is_trashed(context, asset_id)}
    return (
        # Immich replaces a purged primary. An unlisted primary that it has not replaced is in the locked folder.
        (stack.primary_asset_id == primary_id) == (primary_id in context.assets)
        and {asset.id for asset in stack.assets} == expected_ids
        and all(context.assets[asset_id].visibility == "timeline" for asset_id in expected_ids)
    )


def _is_trashed(context: SyncContext, asset_id: str) -> bool:
    """Return whether the asset with `asset_id` is in the trash or no longer listed."""
    return asset_id not in context.assets or context.assets[asset_id].is_trashed


def _replace_trashed_primary(context: SyncContext, stack: Stack, original_primary_id: str) -> None:
    """Unhide a released `stack` if the primary that albumd chose is in the trash. Its members do not change."""
    primary = context.assets.get(stack.primary_asset_id)
    if primary and primary.id == original_primary_id and primary.is_trashed and stack.assets:
        if not context.is_dry_run:
            context.client.send_request("PATCH", f"/stacks/{stack.id}", {"primaryAssetId": stack.assets[0].id})
        context.report.add_change("stacks unhidden", context.describe_asset(stack.assets[0].id))


def _delete_stacks(context: SyncContext, entries: Mapping[str, LedgerEntry]) -> None:
    if not context.is_dry_run:
        context.ledger.put_entries(COLLECTION, {key: entry._replace(state="pending") for key, entry in entries.items()})
        stack_ids = [entry.remote_id for entry in entries.values()]
        context.client.send_request("DELETE", "/stacks", {"ids": stack_ids}, is_idempotent=False)
        context.ledger.delete_entries(COLLECTION, entries)
    for key in entries:
        context.report.add_change("stacks removed", context.describe_asset(key))


def _create_stacks(context: SyncContext, stacks: Sequence[tuple[str, ...]]) -> None:
    if not context.is_dry_run:
        # A new stack takes its assets from other stacks, and the user may have made one since the sync started.
        paths = [context.assets[asset_id].original_path for stack in stacks for asset_id in stack]
        results = context.client.search_assets({"originalPath": {"in": paths}}, withStacked=False)
        unstacked_ids = {asset.id for asset in results if asset.is_in_timeline}
        context.report.skipped_stack_count += sum(not unstacked_ids.issuperset(stack) for stack in stacks)
        stacks = [stack for stack in stacks if unstacked_ids.issuperset(stack)]
        context.ledger.put_entries(COLLECTION, {stack[0]: LedgerEntry("pending", None, stack) for stack in stacks})
    created_entries = {}
    try:
        for stack in stacks:
            if not context.is_dry_run:
                # A repeated request absorbs the stack that the first one created, so a retry is safe.
                stack_id = context.client.fetch_model(Resource, "POST", "/stacks", {"assetIds": stack}).id
                created_entries[stack[0]] = LedgerEntry("owned", stack_id, stack)
            context.report.add_change("stacks created", f"{context.describe_asset(stack[0])} and {len(stack) - 1} more")
    finally:
        context.ledger.put_entries(COLLECTION, created_entries)
